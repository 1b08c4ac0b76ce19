// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/message.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>

namespace rpcrdma {

/// What a binding learnt from a call.
struct call_summary {
  /// The longest that the reply can be, without the results that were announced to the visitor.
  /// It counts the RPC header, with an empty verifier. 0 means that the reply fits inline.
  std::size_t max_reply = 0;
  /// Where the binding met something that it does not know, and stopped. A responder accepts Read
  /// chunks from here on unchecked.
  std::size_t known_until = std::numeric_limits<std::size_t>::max();
  /// Linux servers are known to misplace one of these results: ask for a Long Reply instead.
  bool avoid_write_chunks = false;
};

/// A protocol's knowledge of direct placement: an Upper-Layer Binding (RFC 8166, section 6).
///
/// With a binding, an application hands over plain XDR and gets plain XDR back. The transport
/// calls it from every engine's thread at once, with a peer's unchecked bytes.
class RPCRDMA_API binding {
public:
  /// Is told, in stream order, what a walk finds.
  class visitor {
  public:
    /// An item that may be placed has `length` bytes of content at `offset`. Returns true if they
    /// and their round-up are in the stream, to be skipped; false if they went by a chunk.
    virtual bool item(std::size_t offset, std::uint32_t length) = 0;
    /// In a call: the reply may hold a result of up to `max_length` bytes that may be placed.
    virtual void expect_result(std::uint32_t max_length) = 0;
    /// In a reply: an expected result is missing, because its operation failed.
    virtual void absent_result() = 0;

  protected:
    ~visitor() = default;
  };

  virtual ~binding() = default;

  /// Walks a call's arguments. It is also called where `wire::allows_placement(header)` is false:
  /// then the arguments may be wrapped, and the binding only bounds the whole reply.
  virtual call_summary walk_call(const wire::call_header& header, reader arguments,
                                 visitor& found) const = 0;
  /// Walks the results of a successful reply to a call that allowed placement. The credential and
  /// verifier bodies in `call` are empty.
  virtual void walk_reply(const wire::call_header& call, reader results, visitor& found) const = 0;
};

} // namespace rpcrdma
