// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs/shape.hpp"

#include <rpcrdma/binding.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace rpcrdma::nfs {

/// What the arguments walked so far say about the results.
struct reply_estimate {
  std::uint64_t bytes = 0;
  bool bounded = true; ///< If not, `bytes` counts only the parts that are.
  bool avoid_write_chunks = false;
};

/// The interpreter of shapes, for one message.
///
/// Every turn of its loops takes at least a word from the stream, so the message's length bounds
/// the work. It recurses only as deep as the shapes nest. The first thing that is truncated or
/// unknown ends the walk, and the visitor hears nothing more.
class walker {
public:
  walker(reader stream, wire::direction direction, binding::visitor& found) noexcept
      : stream_(stream), direction_(direction), found_(&found) {}

  /// The arguments of one procedure or operation. False if the walk has ended.
  bool arguments(const operation& called);
  /// The same for its results.
  bool results(const operation& called) { return pass(called.results.steps()); }
  void compound_arguments();
  void compound_results();

  [[nodiscard]] const reply_estimate& reply() const noexcept { return reply_; }
  /// The offset of the operation or union arm that the tables lack, if the walk met one.
  [[nodiscard]] std::optional<std::size_t> unknown_at() const noexcept { return unknown_at_; }

private:
  using steps = std::span<const step>;

  bool pass(steps type);
  bool pass(step head, steps body);
  bool pass_bytes(std::uint32_t length);
  bool pass_placeable();
  bool pass_array(steps element);
  bool pass_list(steps entry);
  bool pass_choice(steps arms);
  bool pass_attribute_request();
  const operation* next_operation();
  void stop_at_last_word();

  reader stream_;
  wire::direction direction_;
  binding::visitor* found_;
  reply_estimate reply_;
  std::optional<std::size_t> unknown_at_;
};

} // namespace rpcrdma::nfs
