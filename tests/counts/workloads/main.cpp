// SPDX-License-Identifier: BSD-3-Clause

// What the counts suite runs under callgrind: steady_calls loopback|mlx5 WORKLOAD...
//
// For each workload, it warms a client and a server up, and then enters `counted_calls` once, for
// `calls_per_count` calls.

#include "loopback_device.hpp"
#include "mlx5/mock/machine.hpp"
#include "workloads.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <algorithm>
#include <iostream>
#include <mutex>
#include <optional>
#include <vector>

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
  steady_stream(const workload& shape, context& owner, engine& driver)
      : shape_(&shape), driver_(&driver) {
    const std::string address = shape.socket_scheme.empty()
                                    ? loopback_address
                                    : std::string(shape.socket_scheme) + "://127.0.0.1:0";
    responder_.emplace(driver, address, shape.wasteful ? answer_wastefully : answer);
    requester_.emplace(driver, responder_->address());
    if (shape.argument_size + shape.result_size != 0)
      payload_ = owner.allocate(shape.argument_size + shape.result_size);
    if (shape.result_size != 0)
      options_.results = {&payload_, 1};
  }

  void make_calls(std::size_t count) {
    for (; count != 0; count -= shape_->depth) {
      for (waiting_ = 0; waiting_ != shape_->depth; ++waiting_)
        start_call();
      while (waiting_ != 0)
        driver_->run_once();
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
  engine* driver_;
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

namespace {

void run_workload(const workload& shape, context& owner, engine& driver) {
  steady_stream stream(shape, owner, driver);
  stream.make_calls(calls_per_count);
  counted_calls(&stream);
}

void run_workload(const workload& shape, bool on_mlx5) {
  constexpr engine_options spinning{.spin = engine_options::always};
  if (on_mlx5) {
    mlx5::machine host({}, spinning);
    run_workload(shape, host.owner, host.driver);
  } else {
    context owner;
    engine driver(owner, spinning);
    attach_loopback_device(driver);
    run_workload(shape, owner, driver);
  }
}

} // namespace
} // namespace rpcrdma::test

int main(int argc, char** argv) {
  using namespace rpcrdma::test;
  const std::vector<std::string_view> words(argv, argv + argc);
  const bool on_mlx5 = words.at(1) == "mlx5";
  if (on_mlx5 && !mlx5::has_provider()) {
    std::cerr << mlx5::no_provider;
    return status_without_provider;
  }
  for (const std::string_view name : std::span(words).subspan(2)) {
    const auto* shape = std::ranges::find(workloads, name, &workload::name);
    if (shape == workloads.end()) {
      std::cerr << "there is no workload " << name << '\n';
      return 2;
    }
    run_workload(*shape, on_mlx5);
  }
}
