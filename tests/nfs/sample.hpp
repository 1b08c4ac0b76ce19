// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Calls with their replies, and what a walk has to find in them.

#include <rpcrdma/binding.hpp>
#include <rpcrdma/message.hpp>
#include <rpcrdma/nfs.hpp>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ostream>
#include <span>
#include <vector>

namespace nfs_test {

using bytes = std::vector<std::byte>;

inline constexpr std::uint32_t nfs_program = 100003;
inline constexpr std::size_t reply_header_size = 24;
inline constexpr std::size_t cap = rpcrdma::nfs_options{}.unbounded_reply;
inline constexpr std::size_t all_known = rpcrdma::call_summary{}.known_until;

/// One call of a `binding::visitor`.
struct finding {
  enum class kind : std::uint8_t { item, expected, absent };
  kind what = kind::item;
  std::size_t offset = 0;
  std::uint32_t length = 0;

  [[nodiscard]] bool is_item() const { return what == kind::item; }
  [[nodiscard]] std::size_t end() const { return offset + rpcrdma::wire::padded(length); }
  bool operator==(const finding&) const = default;
};
using findings = std::vector<finding>;
std::ostream& operator<<(std::ostream& out, const finding& found);

/// XDR, and what is to be found in it. Offsets count from its start.
struct stream {
  bytes xdr;
  findings marks;

  stream& words(std::initializer_list<std::uint32_t> values);
  stream& zeros(std::size_t word_count);
  stream& opaque(std::span<const std::byte> content);
  /// An `opaque` of patterned bytes that may be placed.
  stream& item(std::size_t length);
  /// Says that an item is already there, and that `after` bytes follow its round-up.
  stream& has_item(std::size_t length, std::size_t after = 0);
  stream& expects(std::uint32_t length);
  stream& absent();
  stream& append(const stream& more);

  /// What is left when every item goes by a chunk.
  [[nodiscard]] std::size_t reduced_size() const;
};

/// A procedure, or one operation of a COMPOUND with its number.
struct sample {
  std::uint32_t version = 4;
  std::uint32_t procedure = 1;
  stream arguments{};
  stream results{};
  bool unbounded = false;
  bool sized_by_call = false;
  bool avoid_write_chunks = false;

  [[nodiscard]] rpcrdma::wire::call_header header(rpcrdma::wire::auth credential = {}) const {
    return {0x5eed, nfs_program, version, procedure, credential, {}};
  }
};

sample compound(const std::vector<sample>& operations, std::size_t tag_length = 0);

// Operations written out word by word.
sample sequence();
sample putfh();
sample lookup();
sample read(std::uint32_t count, std::uint32_t returned);
sample failed_read(std::uint32_t count);
sample readlink(std::uint32_t length);
sample write(std::size_t length);
/// Asks for what a Linux client does in `stat`.
sample getattr();
sample getacl(std::size_t length);
sample setxattr(std::size_t length);
sample unknown_operation(std::size_t length);

enum class gss_service : std::uint32_t { none = 1, integrity = 2, privacy = 3 };
/// The body of an RPCSEC_GSS credential.
bytes gss_credential(gss_service service, std::uint32_t control_procedure = 0);
/// Adds the sequence number and checksum of RPCSEC_GSS integrity. Privacy also scrambles it all.
sample gss_wrap(sample plain, gss_service service);

/// Bytes that differ with their position and with their number.
bytes pattern(std::size_t length);
bytes flatten(const rpcrdma::message& source, std::size_t offset = 0);

/// Writes down what a walk tells it, with offsets from `origin`.
class recorder final : public rpcrdma::binding::visitor {
public:
  explicit recorder(std::size_t origin = 0, bool items_in_stream = true)
      : origin_(origin), items_in_stream_(items_in_stream) {}

  bool item(std::size_t offset, std::uint32_t length) override;
  void expect_result(std::uint32_t max_length) override;
  void absent_result() override;
  [[nodiscard]] const findings& found() const { return found_; }

private:
  findings found_;
  std::size_t origin_;
  bool items_in_stream_;
};

struct walked_call : rpcrdma::call_summary {
  findings found;
};
walked_call walk_call(const rpcrdma::wire::call_header& header,
                      std::span<const std::byte> arguments);
inline walked_call walk_call(const sample& call) {
  return walk_call(call.header(), call.arguments.xdr);
}
findings walk_reply(const rpcrdma::wire::call_header& header, std::span<const std::byte> results,
                    bool items_in_stream = true);

} // namespace nfs_test
