// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The wire formats of RFC 8166, RFC 8797 and RFC 5531.

#include <rpcrdma/export.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <span>

/// Encoders and decoders for the headers on the wire. Nothing here does I/O, allocates or needs a
/// connection, and any thread may call it. What a decoder returns points into the bytes that it was
/// given. Numbers in the structs are in the host's byte order.
namespace rpcrdma::wire {

// XDR words (RFC 4506).

/// Reads 4 bytes in network byte order. They need not be aligned, and the caller checks the bounds.
inline std::uint32_t load32(const std::byte* from) noexcept {
  std::uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return std::endian::native == std::endian::big ? word : __builtin_bswap32(word);
}
/// Reads 8 bytes in network byte order. They need not be aligned, and the caller checks the bounds.
inline std::uint64_t load64(const std::byte* from) noexcept {
  return (std::uint64_t{load32(from)} << 32U) | load32(from + 4);
}
/// Writes 4 bytes in network byte order, and returns the position after them.
inline std::byte* store32(std::byte* to, std::uint32_t value) noexcept {
  value = std::endian::native == std::endian::big ? value : __builtin_bswap32(value);
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}
/// Writes 8 bytes in network byte order, and returns the position after them.
inline std::byte* store64(std::byte* to, std::uint64_t value) noexcept {
  return store32(store32(to, static_cast<std::uint32_t>(value >> 32U)),
                 static_cast<std::uint32_t>(value));
}
/// Rounds a length up to a multiple of 4, which is the room that XDR gives to that many bytes.
constexpr std::size_t padded(std::size_t length) noexcept { return (length + 3) & ~std::size_t{3}; }

/// Why bytes did not decode.
enum class status {
  ok,            ///< The bytes decoded, and the result can be used.
  truncated,     ///< The bytes end too early, or a count promises more than they hold.
  bad_version,   ///< Not RPC-over-RDMA version 1, or not RPC version 2.
  bad_procedure, ///< RDMA_MSGP, RDMA_DONE, or an unknown rdma_proc.
  bad_value,     ///< A discriminant that the XDR definition lacks.
  bad_position,  ///< A Read position that is not a multiple of 4.
  bad_auth,      ///< A credential or verifier longer than 400 bytes.
};
/// Returns the reason in words, for a log. The text is never freed.
RPCRDMA_API const char* describe(status) noexcept;

// The transport header (RFC 8166, section 4).

/// The only version of RPC-over-RDMA that this library speaks.
inline constexpr std::uint32_t protocol_version = 1;
/// The bytes in a transport header with no chunks: four fixed words and three empty lists.
inline constexpr std::size_t min_header_size = 28;
/// The longest Send that a peer has to accept, unless it has announced more.
inline constexpr std::size_t default_inline_threshold = 1024;

/// The kind of a transport message, which the RFC calls rdma_proc.
enum class procedure : std::uint32_t {
  msg = 0,   ///< RDMA_MSG: the RPC message follows the header in the same Send.
  nomsg = 1, ///< RDMA_NOMSG: the whole RPC message is in a chunk.
  msgp = 2,  ///< RDMA_MSGP, which is no longer in use. `decode` refuses it.
  done = 3,  ///< RDMA_DONE, which is no longer in use. `decode` refuses it.
  error = 4, ///< RDMA_ERROR: the responder could not handle the call's transport header.
};

/// What an RDMA_ERROR message complains of.
enum class error_kind : std::uint32_t {
  version = 1, ///< ERR_VERS: the responder does not speak the call's version of RPC-over-RDMA.
  chunk = 2,   ///< ERR_CHUNK: the header did not parse, or its chunks cannot be used.
};

/// The key by which a peer may reach some memory: an R_Key on InfiniBand and RoCE, an STag on
/// iWARP. It is a type of its own so that it cannot be mistaken for a length.
enum class remote_key : std::uint32_t {};

/// One range of the requester's memory, which the responder reaches by RDMA Read or Write.
struct segment {
  remote_key handle{};      ///< The key that opens the range.
  std::uint32_t length = 0; ///< The bytes in the range. In a reply, the bytes that were written.
  std::uint64_t offset = 0; ///< The range's address under that key, not a place in the message.
  /// Equal segments have the same key, length and address.
  bool operator==(const segment&) const = default;

  /// Returns the bytes that a segment takes in a transport header.
  static constexpr std::size_t wire_size() noexcept { return 16; }
  /// Decodes the `wire_size()` bytes at `at`, and checks no bounds.
  static segment load(const std::byte* at) noexcept {
    return {remote_key{load32(at)}, load32(at + 4), load64(at + 8)};
  }
};

/// An entry of the Read list. Entries with the same position make up one Read chunk.
struct read_segment {
  /// Where the bytes belong in the RPC message, counted from its XID. 0 marks a Long Call, whose
  /// chunk holds the message itself.
  std::uint32_t position = 0;
  /// The memory that the responder fetches by RDMA Read.
  segment target;
  /// Equal entries have the same position and the same segment.
  bool operator==(const read_segment&) const = default;

  /// Returns the bytes that an entry takes, with the word before it that says that it is there.
  static constexpr std::size_t wire_size() noexcept { return 24; }
  /// Decodes the `wire_size()` bytes at `at`, and checks no bounds.
  static read_segment load(const std::byte* at) noexcept {
    return {load32(at + 4), segment::load(at + 8)};
  }
};

/// A list that `decode` has checked. It reads the entries where they are in the received bytes, so
/// those have to outlive it.
template <class Entry> class list_view {
public:
  /// Steps through the list, and decodes an entry each time that it is read.
  class iterator {
  public:
    using iterator_category = std::input_iterator_tag; ///< Entries are made on demand.
    using value_type = Entry;                          ///< A segment, a Read list entry or a chunk.
    using difference_type = std::ptrdiff_t;            ///< Counts entries, not bytes.
    using reference = Entry;                           ///< Reading gives a copy, not a reference.
    using pointer = void;                              ///< There is no `operator->`.

    /// Makes the end of any list.
    iterator() noexcept = default;
    /// Points at the first of `left` entries that are known to be whole.
    iterator(const std::byte* at, std::uint32_t left) noexcept : at_(at), left_(left) {}
    /// Decodes the current entry. The iterator must not be at the end.
    Entry operator*() const noexcept { return Entry::load(at_); }
    /// Moves past the current entry, whose length can vary.
    iterator& operator++() noexcept {
      at_ += Entry::load(at_).wire_size();
      --left_;
      return *this;
    }
    /// Moves past the current entry, and returns an iterator that still points at it.
    iterator operator++(int) noexcept {
      const iterator before = *this;
      ++*this;
      return before;
    }
    /// Compares how many entries are left, so it only makes sense within one list.
    bool operator==(const iterator& other) const noexcept { return left_ == other.left_; }

  private:
    const std::byte* at_ = nullptr;
    std::uint32_t left_ = 0;
  };

  /// Makes a list with no entries.
  list_view() noexcept = default;
  /// Views `count` encoded entries. It checks nothing, so leave this to `decode`.
  list_view(const std::byte* first, std::uint32_t count) noexcept : first_(first), count_(count) {}

  /// Returns the number of entries, without walking the list.
  [[nodiscard]] std::size_t size() const noexcept { return count_; }
  /// True if the sender put no entry in the list.
  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  /// Returns an iterator at the first entry on the wire.
  [[nodiscard]] iterator begin() const noexcept { return {first_, count_}; }
  /// Returns the iterator that has no entries left.
  [[nodiscard]] iterator end() const noexcept { return {}; }

private:
  const std::byte* first_ = nullptr;
  std::uint32_t count_ = 0;
};

/// A Write chunk or the Reply chunk: a list of segments.
struct chunk_view : list_view<segment> {
  using list_view::list_view;

  /// Returns the sum of the segments' lengths, which can pass 32 bits.
  [[nodiscard]] std::uint64_t total_length() const noexcept {
    std::uint64_t sum = 0;
    for (const segment each : *this)
      sum += each.length;
    return sum;
  }
  /// Returns the bytes that the chunk takes in a header, with its two leading words.
  [[nodiscard]] std::size_t wire_size() const noexcept { return 8 + (16 * size()); }
  /// Views the chunk whose "present" word is at `at`, and checks no bounds.
  static chunk_view load(const std::byte* at) noexcept { return {at + 8, load32(at + 4)}; }
};

/// A decoded transport header.
struct header {
  std::uint32_t xid = 0;           ///< The XID of the RPC message that this header goes with.
  std::uint32_t version = 0;       ///< The sender's version of RPC-over-RDMA.
  std::uint32_t credits = 0;       ///< The credits that a call asks for, or that a reply grants.
  procedure proc = procedure::msg; ///< Says which of the fields below mean anything.

  list_view<read_segment> reads;   ///< The Read list: what the responder has to fetch.
  list_view<chunk_view> writes;    ///< The Write list: one chunk for each result to be placed.
  std::optional<chunk_view> reply; ///< The Reply chunk, for a reply that is too long for a Send.

  error_kind error{};             ///< In RDMA_ERROR, what the responder complains of.
  std::uint32_t low_version = 0;  ///< In ERR_VERS, the lowest version that the responder speaks.
  std::uint32_t high_version = 0; ///< In ERR_VERS, the highest version that the responder speaks.

  std::size_t size = 0; ///< Bytes in the header. The RPC message of RDMA_MSG starts here.
};

/// Decodes the start of one Send. Given 16 bytes or more, it fills the first four fields even when
/// it fails. ERR_VERS decodes whatever its version word says, since that word is an echo.
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte> bytes, header& out) noexcept;

/// The segments of a Write chunk or a Reply chunk to encode. The caller owns them.
using chunk = std::span<const segment>;

/// An RDMA_MSG or RDMA_NOMSG header to encode.
struct message_header {
  std::uint32_t xid = 0;           ///< Has to be the XID of the RPC message.
  std::uint32_t credits = 0;       ///< The credits to ask for in a call, or to grant in a reply.
  procedure proc = procedure::msg; ///< Either `msg` or `nomsg`.
  std::span<const read_segment> reads{}; ///< The Read list, in order of position.
  std::span<const chunk> writes{};       ///< The Write list, in the order of the results.
  std::optional<chunk> reply{};          ///< The Reply chunk, if there is one.
};

/// An RDMA_ERROR header to encode. ERR_VERS names version 1 as the lowest and the highest.
struct error_header {
  std::uint32_t xid = 0;                    ///< The XID of the call that is refused.
  std::uint32_t version = protocol_version; ///< An echo of the version word in that call.
  std::uint32_t credits = 0;                ///< The credits to grant, as in any reply.
  error_kind error = error_kind::chunk;     ///< Why the call is refused.
};

/// Returns the room that `encode` needs, which counts against the inline threshold.
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const message_header&) noexcept;
/// Returns the room that `encode` needs, which depends on the kind of error.
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const error_header&) noexcept;
/// Writes the header, and returns its length. If it does not fit, this writes nothing and returns
/// 0.
RPCRDMA_API std::size_t encode(const message_header&, std::span<std::byte> out) noexcept;
/// Writes the whole error message, and returns its length. If it does not fit, this writes nothing
/// and returns 0.
RPCRDMA_API std::size_t encode(const error_header&, std::span<std::byte> out) noexcept;

// Connection private data (RFC 8797).

/// What each side announces when it connects. The defaults are what a peer that announces nothing
/// is taken to mean.
struct private_data {
  /// The sender can work with Send with Invalidate. It is used only if both sides say so.
  bool remote_invalidation = false;
  /// The longest Send that the sender will post: from 1 to 256 KiB, rounded down to a KiB.
  std::size_t send_size = default_inline_threshold;
  /// The longest Send that the sender can receive, in the same range and steps.
  std::size_t receive_size = default_inline_threshold;
  /// Compares the fields as they are, before any rounding.
  bool operator==(const private_data&) const = default;
};

/// The encoded form, which travels in a connect request or in its answer.
using private_data_bytes = std::array<std::byte, 8>;
/// Encodes the announcement. A size out of range becomes the nearest one in range.
[[nodiscard]] RPCRDMA_API private_data_bytes encode(const private_data&) noexcept;
/// Finds and decodes a peer's announcement, if there is one. It looks at every offset, because a
/// transport may put bytes of its own in front.
[[nodiscard]] RPCRDMA_API std::optional<private_data>
find_private_data(std::span<const std::byte> bytes) noexcept;

// The RPC header (RFC 5531, section 9).

/// The most bytes in the body of a credential or a verifier.
inline constexpr std::size_t max_auth_size = 400;
/// No RPC header is longer than this: a call's, with the longest credential and verifier.
inline constexpr std::size_t max_rpc_header_size = 24 + (2 * (8 + max_auth_size));

/// The second word of an RPC message. It tells a callback from a reply on the same connection.
enum class direction : std::uint32_t {
  call = 0,  ///< A `call_header` starts the message.
  reply = 1, ///< A `reply_header` starts the message.
};

/// The kind of a credential or a verifier. Numbers with no name here are carried as well.
enum class auth_flavor : std::uint32_t {
  none = 0, ///< AUTH_NONE: the caller does not say who it is.
  sys = 1,  ///< AUTH_SYS: user and group IDs, with no proof.
  gss = 6,  ///< RPCSEC_GSS (RFC 2203), which Kerberos uses.
};

/// The server's verdict on a call whose RPC version and credential it has accepted.
enum class accept_status : std::uint32_t {
  success = 0,               ///< The procedure ran, and its results follow the header.
  program_unavailable = 1,   ///< The server does not have the program.
  program_mismatch = 2,      ///< It has only the versions from `low` to `high`.
  procedure_unavailable = 3, ///< The program has no such procedure.
  garbage_arguments = 4,     ///< The server could not decode the arguments.
  system_error = 5,          ///< The server failed, for example for lack of memory.
};

/// Why a server denied a call without looking at its program.
enum class reject_status : std::uint32_t {
  rpc_mismatch = 0, ///< It speaks only the RPC versions from `low` to `high`.
  auth_error = 1,   ///< It refused the caller, and `auth_status` says why.
};

/// A credential or a verifier. The library carries it and does not check it.
struct auth {
  auth_flavor flavor = auth_flavor::none; ///< Says how to read the body.
  std::span<const std::byte> body{};      ///< At most 400 bytes, without round-up. It is not owned.
};

/// AUTH_NONE with an empty body, for a call that needs no credential.
inline constexpr auth no_auth{};

/// The start of an RPC call. The arguments follow it in the message.
struct call_header {
  std::uint32_t xid = 0;       ///< The number that pairs a reply with its call.
  std::uint32_t program = 0;   ///< The service that is called, such as 100003 for NFS.
  std::uint32_t version = 0;   ///< The version of that program, not of RPC.
  std::uint32_t procedure = 0; ///< The operation. By convention, 0 does nothing.
  auth credential{};           ///< Says who calls.
  auth verifier{};             ///< Proves the credential, in flavors that have a proof.
};

/// The start of an RPC reply. The results follow it only if `succeeded()` is true.
struct reply_header {
  /// The XID of the call that this answers.
  std::uint32_t xid = 0;
  /// The verdict on the call. It means nothing if `denied` is set.
  accept_status accepted = accept_status::success;
  /// Is set if the server refused the RPC version or the caller.
  std::optional<reject_status> denied{};
  std::uint32_t low = 0;         ///< After either mismatch, the lowest version that the server has.
  std::uint32_t high = 0;        ///< After either mismatch, the highest version that it has.
  std::uint32_t auth_status = 0; ///< After `auth_error`, the RFC's auth_stat.
  auth verifier{};               ///< The server's proof of itself. A denial has none.

  /// True if the procedure ran. Its results may still report a failure, such as an NFS status.
  [[nodiscard]] bool succeeded() const noexcept {
    return !denied && accepted == accept_status::success;
  }
};

/// Decodes the start of an RPC call. A reply gives `status::bad_value`.
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte>, call_header& out) noexcept;
/// Decodes the start of an RPC reply. A call gives `status::bad_value`.
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte>, reply_header& out) noexcept;
/// Returns the header's length on the wire, which is the offset of the arguments.
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const call_header&) noexcept;
/// Returns the header's length on the wire, which is the offset of the results.
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const reply_header&) noexcept;
/// Writes the header, and returns its length. If it does not fit, or an auth body is over 400
/// bytes, this writes nothing and returns 0.
RPCRDMA_API std::size_t encode(const call_header&, std::span<std::byte> out) noexcept;
/// Writes the header, and returns its length. If it does not fit, or the verifier is over 400
/// bytes, this writes nothing and returns 0.
RPCRDMA_API std::size_t encode(const reply_header&, std::span<std::byte> out) noexcept;

/// Returns the reply's status in words, such as "no such program". The text is never freed.
RPCRDMA_API const char* describe(const reply_header&) noexcept;

/// False for RPCSEC_GSS control messages, integrity and privacy: nothing in such a call or in its
/// reply may be placed directly (RFC 8166, section 8.2.2).
[[nodiscard]] RPCRDMA_API bool allows_placement(const call_header&) noexcept;

} // namespace rpcrdma::wire
