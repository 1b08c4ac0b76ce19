// SPDX-License-Identifier: BSD-3-Clause

// What the counts suite runs under callgrind: steady_calls WORKLOAD...
//
// For each workload, it warms a client and a server up, and then enters `counted_calls` once, for
// `calls_per_count` calls.

#include "loopback_device.hpp"
#include "workloads.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <algorithm>
#include <iostream>
#include <mutex>
#include <optional>

namespace rpcrdma::test {
namespace {

constexpr std::uint32_t counted_program = 0x2004'9002;
constexpr const char* loopback_address = "rdma://127.0.0.1:20049"; // Never a real one.

void answer(request call) {
  message results = call.start_reply();
  if (call.write_chunk_count() != 0)
    results.append_placeable(call.reply_buffer(call.write_chunk_room(0)));
  call.reply(std::move(results));
}

/// Does what a steady call must not, so that the suite can show that it would notice.
void answer_wastefully(request call) {
  static std::mutex mutex;
  static std::unique_ptr<request> kept;
  const std::scoped_lock lock(mutex);
  kept = std::make_unique<request>(std::move(call));
  answer(std::move(*kept));
}

class steady_stream {
public:
  explicit steady_stream(const workload& shape)
      : shape_(&shape), driver_(owner_, {.spin = engine_options::always}) {
    attach_loopback_device(driver_);
    responder_.emplace(driver_, loopback_address, shape.wasteful ? answer_wastefully : answer);
    requester_.emplace(driver_, loopback_address);
    if (shape.argument_size + shape.result_size != 0)
      payload_ = owner_.allocate(shape.argument_size + shape.result_size);
    if (shape.result_size != 0)
      options_.results = {&payload_, 1};
  }

  void make_calls(std::size_t count) {
    for (; count != 0; count -= shape_->depth) {
      for (waiting_ = 0; waiting_ != shape_->depth; ++waiting_)
        start_call();
      while (waiting_ != 0)
        driver_.run_once();
    }
  }

private:
  void start_call() {
    message call = requester_->start_call(counted_program, 1, 0);
    if (shape_->argument_size != 0)
      call.append_placeable(payload_);
    requester_->call(std::move(call), options_, [this](const error& failure, const reply&) {
      if (failure)
        throw exception(failure);
      --waiting_;
    });
  }

  const workload* shape_;
  context owner_;
  engine driver_;
  std::optional<server> responder_;
  std::optional<client> requester_;
  buffer payload_;
  call_options options_;
  std::size_t waiting_ = 0;
};

} // namespace

/// Callgrind knows it by this name. Being visible keeps the compiler from renaming a copy of it.
extern "C" [[gnu::noinline, gnu::visibility("default")]] void counted_calls(void* stream) {
  static_cast<steady_stream*>(stream)->make_calls(calls_per_count);
}

} // namespace rpcrdma::test

int main(int argc, char** argv) {
  using namespace rpcrdma::test;
  for (const std::string_view name : std::span(argv, std::size_t(argc)).subspan(1)) {
    const auto* shape = std::ranges::find(workloads, name, &workload::name);
    if (shape == workloads.end()) {
      std::cerr << "there is no workload " << name << '\n';
      return 2;
    }
    steady_stream stream(*shape);
    stream.make_calls(calls_per_count);
    counted_calls(&stream);
  }
}
