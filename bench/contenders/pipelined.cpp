// SPDX-License-Identifier: BSD-3-Clause
// ONC RPC on TCP with record marking (RFC 5531, section 11), and many calls in flight.

#include "contenders/stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace rpcrdma::bench {
namespace {

constexpr std::uint32_t last_fragment = 0x8000'0000;
constexpr std::size_t mark_size = 4;
/// Enough of a record to hold all that comes before its payload.
constexpr std::size_t record_head_size = wire::max_rpc_header_size + max_fields_size;

class record_stream : public stream {
protected:
  record_stream(descriptor socket, std::size_t max_payload)
      : stream(std::move(socket), max_payload + record_head_size + (3 * mark_size)),
        max_record_(wire::padded(max_payload) + record_head_size) {}

  /// How far a record's fields reach, and where the payload after them goes.
  struct layout {
    std::size_t fields_end;
    std::span<std::byte> payload{};
  };
  /// `staged` starts with the record, and may end before or after it; `head` is within both.
  virtual layout on_record(std::span<std::byte> head, std::span<std::byte> staged) = 0;

  /// Queues a record. Returns where its fields go; `finish_record` adds the payload.
  std::byte* start_record(const auto& header, std::size_t fields, std::size_t payload) {
    const std::size_t size = wire::encoded_size(header);
    std::byte* to = extend(mark_size + size + fields);
    to = wire::store32(to, last_fragment | std::uint32_t(size + fields + wire::padded(payload)));
    return to + wire::encode(header, {to, size});
  }
  void finish_record(std::span<const std::byte> payload) {
    if (payload.empty())
      return;
    lend(payload);
    const std::size_t round_up = wire::padded(payload.size()) - payload.size();
    std::fill_n(extend(round_up), round_up, std::byte{});
  }

private:
  std::optional<body> on_head(std::span<std::byte>& staged) final {
    const auto length = join_fragments(staged);
    if (!length || staged.size() < mark_size + std::min(*length, record_head_size))
      return std::nullopt;
    staged = staged.subspan(mark_size);
    const auto [fields_end, payload] =
        on_record(staged.first(std::min(*length, record_head_size)), staged);
    if (payload.size() > *length - fields_end)
      throw std::runtime_error("a TCP record ends before its payload");
    staged = staged.subspan(fields_end);
    return body{payload, *length - fields_end - payload.size()};
  }

  /// Makes the first record one fragment, and returns its length. Only a peer that cuts its records
  /// pays for this, with a copy.
  std::optional<std::size_t> join_fragments(std::span<std::byte>& staged) const {
    while (staged.size() >= mark_size) {
      const std::uint32_t mark = wire::load32(staged.data());
      const std::size_t length = within_limit(mark & ~last_fragment);
      if ((mark & last_fragment) != 0)
        return length;
      if (staged.size() < length + (2 * mark_size))
        break;
      const std::uint32_t next = wire::load32(&staged[mark_size + length]);
      within_limit(length + (next & ~last_fragment));
      std::memmove(staged.data() + (2 * mark_size), staged.data() + mark_size, length);
      staged = staged.subspan(mark_size);
      wire::store32(staged.data(), next + static_cast<std::uint32_t>(length));
    }
    return std::nullopt;
  }

  std::size_t within_limit(std::size_t length) const { // NOLINT(*-use-nodiscard)
    if (length > max_record_)
      throw std::runtime_error(
          fmt::format("a TCP record of {} bytes passes the limit of {}: see --max-payload", length,
                      max_record_));
    return length;
  }

  std::size_t max_record_;
};

class pipelined_client_stream final : public record_stream {
public:
  pipelined_client_stream(descriptor socket, lane& work, std::span<slot> slots)
      : record_stream(std::move(socket), work.load.size), lane_(&work), slots_(slots),
        xids_(slots.size()) {}

  void issue(slot& next) override {
    const order& call = next.call;
    const std::uint32_t xid = (++calls_ * max_depth) + next.index;
    xids_[next.index] = xid;
    const wire::call_header header{xid, nfs_program, nfs_version, std::uint32_t(call.op)};
    const auto payload = next.payload.first(call.op == operation::write ? call.size : 0);
    encode_arguments(call, start_record(header, arguments_size(call.op), payload.size()));
    finish_record(payload);
  }

private:
  layout on_record(std::span<std::byte> head, std::span<std::byte> /*staged*/) override {
    wire::reply_header header;
    if (wire::decode(head, header) != wire::status::ok)
      throw std::runtime_error("the server's answer is not an RPC reply");
    const std::size_t index = header.xid % max_depth;
    if (index >= slots_.size() || std::exchange(xids_[index], std::nullopt) != header.xid)
      throw std::runtime_error("a reply matches no call");
    if (!header.succeeded())
      throw std::runtime_error(fmt::format(
          "the server answered \"{}\": is it `rpcrdma-bench serve`?", wire::describe(header)));
    current_ = &slots_[index];
    const order& call = current_->call;
    const std::size_t results = wire::encoded_size(header);
    require_results(call, head.subspan(results));
    return {results + results_size(call.op),
            current_->payload.first(call.op == operation::read ? call.size : 0)};
  }

  void on_message() override { lane_->complete(*current_); }

  lane* lane_;
  std::span<slot> slots_;
  std::vector<std::optional<std::uint32_t>> xids_;
  std::uint32_t calls_ = 0;
  slot* current_ = nullptr;
};

class pipelined_server_stream final : public record_stream {
public:
  pipelined_server_stream(descriptor socket, std::size_t max_payload, const file_image& file)
      : record_stream(std::move(socket), max_payload), file_(&file) {}

private:
  layout on_record(std::span<std::byte> head, std::span<std::byte> staged) override {
    wire::call_header header;
    if (wire::decode(head, header) != wire::status::ok)
      throw std::runtime_error("a TCP record is not an RPC call");
    reply_.xid = header.xid;
    const std::size_t arguments = wire::encoded_size(header);
    reply_.accepted = decode(header, head.subspan(arguments));
    const std::size_t fields_end = arguments + arguments_size(call_.op);
    const bool has_data = call_.op == operation::write && file_->covers(call_);
    payload_ = sink(staged.subspan(fields_end), has_data ? call_.size : 0);
    return {fields_end, payload_};
  }

  /// A call that is refused is left as a NULL, whose reply has no results.
  wire::accept_status decode(const wire::call_header& header, std::span<const std::byte> bytes) {
    call_ = {};
    if (header.program != nfs_program || header.version != nfs_version)
      return wire::accept_status::program_unavailable;
    const auto op = operation_of(header.procedure);
    if (!op)
      return wire::accept_status::procedure_unavailable;
    const auto asked = decode_arguments(*op, bytes);
    if (!asked)
      return wire::accept_status::garbage_arguments;
    call_ = *asked;
    return wire::accept_status::success;
  }

  void on_message() override {
    const nfs_status status = file_->judge(call_, payload_);
    const bool has_data = call_.op == operation::read && status == nfs_status::ok;
    const auto data = has_data ? file_->range(call_) : std::span<std::byte>();
    encode_results(call_, status,
                   start_record(reply_, results_size(call_.op, status), data.size()));
    finish_record(data);
  }

  const file_image* file_;
  wire::reply_header reply_;
  order call_;
  std::span<std::byte> payload_;
};

} // namespace

std::unique_ptr<requester> pipelined_requester(const setup& client, lane& work) {
  return stream_requester(client, work, [&work](descriptor socket, std::span<slot> slots) {
    return std::make_unique<pipelined_client_stream>(std::move(socket), work, slots);
  });
}

std::unique_ptr<service> pipelined_service(const setup& server) {
  const std::size_t limit = std::min(server.transport.connection.max_payload, max_size);
  const auto file = std::make_shared<file_image>(limit);
  return stream_service(server, [limit, file](descriptor socket) {
    return std::make_unique<pipelined_server_stream>(std::move(socket), limit, *file);
  });
}

} // namespace rpcrdma::bench
