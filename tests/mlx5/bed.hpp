// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "mlx5/mock/machine.hpp"
#include "support/catch.hpp"

#include <rpcrdma/client.hpp>
#include <rpcrdma/server.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::test::mlx5 {

/// Both ends get all their receives with the largest options. Little of it is ever touched.
inline constexpr std::size_t ample_budget = std::size_t{3} << 30U;

/// Reports a skip if it is false.
[[nodiscard]] bool can_run();

/// A client and a server on one engine. The client does not reconnect, so that a loss stays
/// visible.
class bed : public machine {
public:
  /// What the server does with a call.
  enum class procedure : std::uint32_t {
    echo,   ///< Returns the bytes of the argument, in the Write chunk if there is one.
    ignore, ///< Never answers.
  };

  /// The client starts to connect when the engine first runs.
  explicit bed(const connection_options& options = {},
               context_options shared = {.memory = ample_budget});
  /// Checks that nothing stays pinned.
  ~bed();

  [[nodiscard]] bool run_until(const std::function<bool()>& done);
  /// Runs until the engine has nothing left to do.
  void settle();
  /// Waits for both ends, and then empties `posted`.
  void connect();

  [[nodiscard]] message start_call(procedure wanted = procedure::echo);
  /// Waits for the outcome. A reply's results are kept in `results`.
  error call(message sent, const call_options& options = {});
  /// Starts a call that the server keeps in `ignored`, and waits until it has. `held_outcome` is
  /// set when the call ends.
  void hold(message sent, const call_options& options = {});
  /// Sends `size` bytes in a Read chunk, and checks that they come back in a Write chunk.
  void echo_by_chunks(std::size_t size);

  /// The numbers of the queue pairs. The client makes its own first.
  [[nodiscard]] std::uint32_t client_pair() const { return system.queue_pairs.begin()->first; }
  [[nodiscard]] std::uint32_t server_pair() const { return system.queue_pairs.rbegin()->first; }
  [[nodiscard]] std::vector<send_entry> posted_by(std::uint32_t queue_pair) const;
  /// What the library's budget counts as pinned.
  [[nodiscard]] std::size_t budgeted_bytes();

  std::vector<send_entry> posted;
  std::vector<std::byte> results;
  std::vector<request> ignored;
  std::optional<error> held_outcome;
  std::size_t accepted = 0;
  error client_loss;
  error server_loss;
  std::optional<server> responder;
  std::optional<client> requester;

private:
  void answer(request asked);

  std::optional<error> outcome_;
};

} // namespace rpcrdma::test::mlx5
