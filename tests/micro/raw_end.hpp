// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/access.hpp"
#include "fabric/fabric.hpp"

#include <memory>
#include <vector>

namespace rpcrdma::bench {

/// The connecting end of a queue pair, with no transport on it. A failure throws from the engine.
class raw_end final : private fabric::queue_pair_events {
public:
  raw_end(engine& driver, const url& server, const fabric::queue_pair_options& options)
      : size_(options.send_size),
        queues(fabric::provider_for(detail::access::loop(driver), server.scheme)
                   .connect(server.resolve().front(), options, *this)) {}

private:
  std::vector<std::byte> on_prepared() override {
    const auto bytes = wire::encode(wire::private_data{false, size_, size_});
    return {bytes.begin(), bytes.end()};
  }
  void on_established(std::span<const std::byte> /*private_data*/) override { is_up = true; }
  void on_receive(std::span<const std::byte> bytes,
                  std::optional<wire::remote_key> /*invalidated*/) override {
    wire::header header;
    if (wire::decode(bytes, header) != wire::status::ok || header.proc == wire::procedure::error)
      throw exception(errc::peer_chunk, "the responder refused the call");
    ++replies;
  }
  void on_failure(error cause) override { throw exception(std::move(cause)); }

  std::size_t size_;

public:
  bool is_up = false;
  std::size_t replies = 0;
  std::unique_ptr<fabric::queue_pair> queues;
};

} // namespace rpcrdma::bench
