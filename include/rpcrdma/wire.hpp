// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The wire formats of RFC 8166, RFC 8797 and RFC 5531.
//
// Nothing here does I/O, allocates or needs a connection, and any thread may call it. What a
// decoder returns points into the bytes that it was given.

#include <rpcrdma/export.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <span>

namespace rpcrdma::wire {

// XDR words (RFC 4506).

inline std::uint32_t load32(const std::byte* from) noexcept {
  std::uint32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return std::endian::native == std::endian::big ? word : __builtin_bswap32(word);
}
inline std::uint64_t load64(const std::byte* from) noexcept {
  return (std::uint64_t{load32(from)} << 32U) | load32(from + 4);
}
/// Returns the position after the word.
inline std::byte* store32(std::byte* to, std::uint32_t value) noexcept {
  value = std::endian::native == std::endian::big ? value : __builtin_bswap32(value);
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}
inline std::byte* store64(std::byte* to, std::uint64_t value) noexcept {
  return store32(store32(to, static_cast<std::uint32_t>(value >> 32U)),
                 static_cast<std::uint32_t>(value));
}
/// A length with its XDR round-up.
constexpr std::size_t padded(std::size_t length) noexcept { return (length + 3) & ~std::size_t{3}; }

/// Why bytes did not decode.
enum class status {
  ok,
  truncated,     ///< The bytes end too early, or a count promises more than they hold.
  bad_version,   ///< Not RPC-over-RDMA version 1, or not RPC version 2.
  bad_procedure, ///< RDMA_MSGP, RDMA_DONE, or an unknown rdma_proc.
  bad_value,     ///< A discriminant that the XDR definition lacks.
  bad_position,  ///< A Read position that is not a multiple of 4.
  bad_auth,      ///< A credential or verifier longer than 400 bytes.
};
RPCRDMA_API const char* describe(status) noexcept;

// The transport header (RFC 8166, section 4).

inline constexpr std::uint32_t protocol_version = 1;
inline constexpr std::size_t min_header_size = 28;
inline constexpr std::size_t default_inline_threshold = 1024;

enum class procedure : std::uint32_t { msg = 0, nomsg = 1, msgp = 2, done = 3, error = 4 };
enum class error_kind : std::uint32_t { version = 1, chunk = 2 };
enum class remote_key : std::uint32_t {};

struct segment {
  remote_key handle{};
  std::uint32_t length = 0;
  std::uint64_t offset = 0;
  bool operator==(const segment&) const = default;

  static constexpr std::size_t wire_size() noexcept { return 16; }
  static segment load(const std::byte* at) noexcept {
    return {remote_key{load32(at)}, load32(at + 4), load64(at + 8)};
  }
};

struct read_segment {
  std::uint32_t position = 0;
  segment target;
  bool operator==(const read_segment&) const = default;

  static constexpr std::size_t wire_size() noexcept { return 24; }
  static read_segment load(const std::byte* at) noexcept {
    return {load32(at + 4), segment::load(at + 8)};
  }
};

/// Entries that `decode` has checked, read in place.
template <class Entry> class list_view {
public:
  class iterator {
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Entry;
    using difference_type = std::ptrdiff_t;
    using reference = Entry;
    using pointer = void;

    iterator() noexcept = default;
    iterator(const std::byte* at, std::uint32_t left) noexcept : at_(at), left_(left) {}
    Entry operator*() const noexcept { return Entry::load(at_); }
    iterator& operator++() noexcept {
      at_ += Entry::load(at_).wire_size();
      --left_;
      return *this;
    }
    iterator operator++(int) noexcept {
      const iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const iterator& other) const noexcept { return left_ == other.left_; }

  private:
    const std::byte* at_ = nullptr;
    std::uint32_t left_ = 0;
  };

  list_view() noexcept = default;
  list_view(const std::byte* first, std::uint32_t count) noexcept : first_(first), count_(count) {}

  [[nodiscard]] std::size_t size() const noexcept { return count_; }
  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] iterator begin() const noexcept { return {first_, count_}; }
  [[nodiscard]] iterator end() const noexcept { return {}; }

private:
  const std::byte* first_ = nullptr;
  std::uint32_t count_ = 0;
};

/// A Write chunk or the Reply chunk: a list of segments.
struct chunk_view : list_view<segment> {
  using list_view::list_view;

  /// The sum of the segments' lengths.
  [[nodiscard]] std::uint64_t total_length() const noexcept {
    std::uint64_t sum = 0;
    for (const segment each : *this)
      sum += each.length;
    return sum;
  }
  [[nodiscard]] std::size_t wire_size() const noexcept { return 8 + (16 * size()); }
  static chunk_view load(const std::byte* at) noexcept { return {at + 8, load32(at + 4)}; }
};

/// A decoded transport header.
struct header {
  std::uint32_t xid = 0;
  std::uint32_t version = 0;
  std::uint32_t credits = 0;
  procedure proc = procedure::msg;

  list_view<read_segment> reads;
  list_view<chunk_view> writes;
  std::optional<chunk_view> reply;

  error_kind error{};             ///< Of RDMA_ERROR.
  std::uint32_t low_version = 0;  ///< Of ERR_VERS.
  std::uint32_t high_version = 0; ///< Of ERR_VERS.

  std::size_t size = 0; ///< Bytes in the header. The RPC message of RDMA_MSG starts here.
};

/// Decodes the start of one Send. Given 16 bytes or more, it fills the first four fields even when
/// it fails. ERR_VERS decodes whatever its version word says, since that word is an echo.
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte> bytes, header& out) noexcept;

using chunk = std::span<const segment>;

/// An RDMA_MSG or RDMA_NOMSG header to encode.
struct message_header {
  std::uint32_t xid = 0;
  std::uint32_t credits = 0;
  procedure proc = procedure::msg;
  std::span<const read_segment> reads{};
  std::span<const chunk> writes{};
  std::optional<chunk> reply{};
};

/// An RDMA_ERROR header to encode. ERR_VERS names version 1 as the lowest and the highest.
struct error_header {
  std::uint32_t xid = 0;
  std::uint32_t version = protocol_version;
  std::uint32_t credits = 0;
  error_kind error = error_kind::chunk;
};

// Every `encode` returns the bytes written, or 0, with nothing written, if they do not fit.
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const message_header&) noexcept;
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const error_header&) noexcept;
RPCRDMA_API std::size_t encode(const message_header&, std::span<std::byte> out) noexcept;
RPCRDMA_API std::size_t encode(const error_header&, std::span<std::byte> out) noexcept;

// Connection private data (RFC 8797).

/// The defaults are what a peer that sends none is taken to mean.
struct private_data {
  bool remote_invalidation = false;
  std::size_t send_size = default_inline_threshold;    ///< 1 to 256 KiB; rounded down to a KiB.
  std::size_t receive_size = default_inline_threshold; ///< The same.
  bool operator==(const private_data&) const = default;
};

using private_data_bytes = std::array<std::byte, 8>;
[[nodiscard]] RPCRDMA_API private_data_bytes encode(const private_data&) noexcept;
/// Looks for the format identifier at every offset.
[[nodiscard]] RPCRDMA_API std::optional<private_data>
find_private_data(std::span<const std::byte> bytes) noexcept;

// The RPC header (RFC 5531, section 9).

inline constexpr std::size_t max_auth_size = 400;
inline constexpr std::size_t max_rpc_header_size = 24 + (2 * (8 + max_auth_size));

enum class direction : std::uint32_t { call = 0, reply = 1 };
enum class auth_flavor : std::uint32_t { none = 0, sys = 1, gss = 6 };
enum class accept_status : std::uint32_t {
  success = 0,
  program_unavailable = 1,
  program_mismatch = 2,
  procedure_unavailable = 3,
  garbage_arguments = 4,
  system_error = 5,
};
enum class reject_status : std::uint32_t { rpc_mismatch = 0, auth_error = 1 };

struct auth {
  auth_flavor flavor = auth_flavor::none;
  std::span<const std::byte> body{};
};

inline constexpr auth no_auth{};

struct call_header {
  std::uint32_t xid = 0;
  std::uint32_t program = 0;
  std::uint32_t version = 0;
  std::uint32_t procedure = 0;
  auth credential{};
  auth verifier{};
};

struct reply_header {
  std::uint32_t xid = 0;
  accept_status accepted = accept_status::success; ///< Means nothing if `denied` is set.
  std::optional<reject_status> denied{};
  std::uint32_t low = 0;         ///< Of program_mismatch and rpc_mismatch.
  std::uint32_t high = 0;        ///< The same.
  std::uint32_t auth_status = 0; ///< Of auth_error.
  auth verifier{};

  [[nodiscard]] bool succeeded() const noexcept {
    return !denied && accepted == accept_status::success;
  }
};

// Arguments and results start `encoded_size(header)` bytes into the RPC message.
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte>, call_header& out) noexcept;
[[nodiscard]] RPCRDMA_API status decode(std::span<const std::byte>, reply_header& out) noexcept;
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const call_header&) noexcept;
[[nodiscard]] RPCRDMA_API std::size_t encoded_size(const reply_header&) noexcept;
RPCRDMA_API std::size_t encode(const call_header&, std::span<std::byte> out) noexcept;
RPCRDMA_API std::size_t encode(const reply_header&, std::span<std::byte> out) noexcept;

/// The reply's status in words, such as "no such program".
RPCRDMA_API const char* describe(const reply_header&) noexcept;

/// False for RPCSEC_GSS control messages, integrity and privacy: nothing in such a call or in its
/// reply may be placed directly (RFC 8166, section 8.2.2).
[[nodiscard]] RPCRDMA_API bool allows_placement(const call_header&) noexcept;

} // namespace rpcrdma::wire
