// SPDX-License-Identifier: BSD-3-Clause
#include "micro/null_fabric.hpp"

#include "engine/access.hpp"
#include "fabric/fabric.hpp"

#include <utility>
#include <vector>

namespace rpcrdma::bench {
namespace {

class null_pair final : public fabric::queue_pair {
public:
  null_pair(fabric::event_loop& loop, const fabric::queue_pair_options& options,
            fabric::queue_pair_events& events)
      : events_(&events), slot_size_(options.send_size), slots_(slot_size_ * options.sends),
        deliver_(loop, [this] { deliver(); }), establish_(loop, [this] { establish(); }) {
    properties_.device = "null";
    properties_.receives = options.receives;
    properties_.registration = registration::window;
  }
  ~null_pair() override {
    if (peer_ != nullptr)
      peer_->peer_ = nullptr;
  }

  void join(null_pair& initiator) {
    peer_ = &initiator;
    initiator.peer_ = this;
    establish_.schedule();
  }

  error pin_memory(const buffer& memory, fabric::use purpose, fabric::pin& out) override {
    out.bytes = memory.bytes();
    out.purpose = purpose;
    return {};
  }
  wire::segment expose(fabric::pin& memory) override {
    return {wire::remote_key{++keys_}, static_cast<std::uint32_t>(memory.bytes.size()), 0};
  }
  bool revoke(fabric::pin&, wire::remote_key, fabric::completion&) override { return true; }

  std::byte* send(std::size_t size, std::optional<wire::remote_key> /*invalidate*/,
                  fabric::completion* done) override {
    std::byte* slot = &slots_[slot_size_ * sends_.size()];
    sends_.emplace_back(slot, size);
    finish(done);
    return slot;
  }
  void write(const fabric::pin&, std::size_t, wire::segment, fabric::completion* done) override {
    finish(done);
  }
  void read(const fabric::pin&, std::size_t, wire::segment, fabric::completion* done) override {
    finish(done);
  }

private:
  void finish(fabric::completion* done) {
    if (done != nullptr)
      finished_.push_back(done);
    deliver_.schedule();
  }

  void establish() {
    const auto request = peer_->events_->on_prepared();
    const auto accept = events_->on_prepared();
    events_->on_established(request);
    peer_->events_->on_established(accept);
  }

  void deliver() {
    for (const auto& bytes : sends_)
      if (peer_ != nullptr)
        peer_->events_->on_receive(bytes, std::nullopt);
    sends_.clear();
    // NOLINTNEXTLINE(modernize-loop-convert): a completion may post more.
    for (std::size_t index = 0; index < finished_.size(); ++index)
      finished_[index]->on_complete();
    finished_.clear();
  }

  fabric::queue_pair_events* events_;
  null_pair* peer_ = nullptr;
  std::size_t slot_size_;
  std::vector<std::byte> slots_;
  std::vector<std::span<const std::byte>> sends_;
  std::vector<fabric::completion*> finished_;
  std::uint32_t keys_ = 0;
  detail::task deliver_;
  detail::task establish_;
};

class null_request final : public fabric::connect_request {
public:
  explicit null_request(null_pair& initiator) : initiator_(&initiator) {}

  [[nodiscard]] endpoint peer() const override { return {}; }
  std::unique_ptr<fabric::queue_pair> accept(fabric::event_loop& loop,
                                             const fabric::queue_pair_options& options,
                                             fabric::queue_pair_events& events) override {
    auto made = std::make_unique<null_pair>(loop, options, events);
    made->join(*initiator_);
    return made;
  }

private:
  null_pair* initiator_;
};

class null_listener final : public fabric::listener {
public:
  explicit null_listener(const endpoint& local) : local_(local) {}
  [[nodiscard]] endpoint local() const override { return local_; }

private:
  endpoint local_;
};

class null_provider final : public fabric::provider {
public:
  explicit null_provider(fabric::event_loop& loop) : loop_(&loop) {}

  std::unique_ptr<fabric::listener> listen(const endpoint& local, const fabric::listen_options&,
                                           fabric::request_sink on_request) override {
    on_request_ = std::move(on_request);
    return std::make_unique<null_listener>(local);
  }
  std::unique_ptr<fabric::queue_pair> connect(const endpoint&,
                                              const fabric::queue_pair_options& options,
                                              fabric::queue_pair_events& events) override {
    auto made = std::make_unique<null_pair>(*loop_, options, events);
    on_request_(std::make_unique<null_request>(*made));
    return made;
  }

private:
  fabric::event_loop* loop_;
  fabric::request_sink on_request_;
};

} // namespace

void attach_null_fabric(engine& member) {
  auto& loop = detail::access::loop(member);
  auto& provider = loop.services().use<null_provider>(loop);
  fabric::set_provider(loop, scheme::rdma, provider);
}

} // namespace rpcrdma::bench
