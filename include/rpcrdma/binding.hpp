// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The interface by which a protocol tells the transport what it may place directly, that is, move
/// by RDMA Read or Write apart from the rest of a message.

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
  /// Linux servers are known to misplace one of these results, so a client asks for the whole reply
  /// in a Reply chunk instead.
  bool avoid_write_chunks = false;
};

/// A protocol's knowledge of direct placement: an Upper-Layer Binding (RFC 8166, section 6).
///
/// With a binding, an application hands over plain XDR and gets plain XDR back. The transport
/// calls it from every engine's thread at once, with a peer's unchecked bytes. An exception from a
/// walk ends only that call: a client fails it, and a server answers ERR_CHUNK.
class RPCRDMA_API binding {
public:
  /// The transport passes one of these to each walk, and the binding tells it what it finds, in the
  /// order of the stream. It lasts only for that walk.
  class visitor {
  public:
    /// Reports an item that may be placed, with `length` bytes of content at `offset`. Returns true
    /// if they and their round-up are in the stream, so that the walk has to skip them, and false
    /// if they went by a chunk.
    virtual bool item(std::size_t offset, std::uint32_t length) = 0;
    /// In a call, says that the reply may hold a result of up to `max_length` bytes that may be
    /// placed.
    virtual void expect_result(std::uint32_t max_length) = 0;
    /// In a reply, says that the next expected result is missing, because its operation failed.
    virtual void absent_result() = 0;

  protected:
    /// The transport owns the visitor, so a binding cannot destroy it.
    ~visitor() = default;
  };

  /// Runs on the thread that drops the last `shared_ptr`, which clients and servers also hold.
  virtual ~binding() = default;

  /// Walks a call's arguments. It is also called where `wire::allows_placement(header)` is false:
  /// then the arguments may be wrapped, and the binding only bounds the whole reply.
  virtual call_summary walk_call(const wire::call_header& header, reader arguments,
                                 visitor& found) const = 0;
  /// Walks the results of a successful reply to a call that allowed placement. The credential and
  /// verifier bodies in `call` are empty. On `tcp://` it may get only the start of the reply.
  virtual void walk_reply(const wire::call_header& call, reader results, visitor& found) const = 0;
};

} // namespace rpcrdma
