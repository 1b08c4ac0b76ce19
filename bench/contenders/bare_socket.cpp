// SPDX-License-Identifier: BSD-3-Clause
// The limit of `iwarp://`: a call is a slot number, a file offset and any payload, and its reply is
// the slot number, a status and any payload.

#include "contenders/stream.hpp"

#include <stdexcept>

namespace rpcrdma::bench {
namespace {

constexpr std::size_t bare_head_size = 8;

class bare_client_stream final : public stream {
public:
  bare_client_stream(descriptor socket, lane& work, std::span<slot> slots)
      : stream(std::move(socket), bare_head_size), lane_(&work), slots_(slots) {}

  void issue(slot& next) override {
    wire::store32(wire::store32(extend(bare_head_size), next.index), next.call.offset);
    if (next.call.op == operation::write)
      lend(next.payload);
  }

private:
  std::optional<body> on_head(std::span<std::byte>& staged) override {
    if (staged.size() < bare_head_size)
      return std::nullopt;
    const std::uint32_t index = wire::load32(staged.data());
    if (index >= slots_.size())
      throw std::runtime_error("a reply matches no call");
    require_ok(static_cast<nfs_status>(wire::load32(&staged[4])));
    staged = staged.subspan(bare_head_size);
    current_ = &slots_[index];
    return current_->call.op == operation::read ? body{current_->payload} : body{};
  }

  void on_message() override { lane_->complete(*current_); }

  lane* lane_;
  std::span<slot> slots_;
  slot* current_ = nullptr;
};

class bare_server_stream final : public stream {
public:
  bare_server_stream(descriptor socket, const workload& load, const file_image& file)
      : stream(std::move(socket), bare_head_size), file_(&file),
        call_{load.op, static_cast<std::uint32_t>(load.size), 0, load.check} {}

private:
  std::optional<body> on_head(std::span<std::byte>& staged) override {
    if (staged.size() < bare_head_size)
      return std::nullopt;
    index_ = wire::load32(staged.data());
    call_.offset = wire::load32(&staged[4]);
    staged = staged.subspan(bare_head_size);
    payload_ = sink(staged, call_.op == operation::write ? call_.size : 0);
    return body{payload_};
  }

  void on_message() override {
    const nfs_status status = file_->judge(call_, payload_);
    wire::store32(wire::store32(extend(bare_head_size), index_),
                  static_cast<std::uint32_t>(status));
    if (call_.op == operation::read && status == nfs_status::ok)
      lend(file_->range(call_));
  }

  const file_image* file_;
  order call_;
  std::uint32_t index_ = 0;
  std::span<std::byte> payload_;
};

} // namespace

std::unique_ptr<requester> bare_socket_requester(const setup& client, lane& work) {
  return stream_requester(client, work, [&work](descriptor socket, std::span<slot> slots) {
    return std::make_unique<bare_client_stream>(std::move(socket), work, slots);
  });
}

std::unique_ptr<service> bare_socket_service(const setup& server) {
  const auto file = std::make_shared<file_image>(server.load.size);
  return stream_service(server, [load = server.load, file](descriptor socket) {
    return std::make_unique<bare_server_stream>(std::move(socket), load, *file);
  });
}

} // namespace rpcrdma::bench
