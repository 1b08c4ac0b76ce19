// SPDX-License-Identifier: BSD-3-Clause

// The NFS binding (RFC 8267): picks the table for a call, and deals with RPCSEC_GSS.

#include "nfs/protocol.hpp"
#include "nfs/walker.hpp"

#include <rpcrdma/nfs.hpp>

#include <algorithm>
#include <limits>

namespace rpcrdma::nfs {
namespace {

constexpr std::uint32_t nfs_program = 100003;
constexpr std::uint32_t null_procedure = 0;
constexpr std::uint32_t compound_procedure = 1;

constexpr std::size_t reply_header_size = 24;
constexpr std::size_t version_range_size = 8; // What PROG_MISMATCH has in the place of results.

// RPCSEC_GSS (RFC 2203, section 5).
constexpr std::uint32_t gss_data = 0;
constexpr std::uint32_t gss_integrity = 2;
/// Two lengths, a sequence number, and a checksum or the overhead of sealing.
constexpr std::size_t gss_wrapping_size = 12 + wire::max_auth_size;
/// A handle and a mechanism's token. That of Kerberos has a few hundred bytes.
constexpr std::size_t gss_control_reply_size = std::size_t{16} << 10U;

enum class gss_body { control, signed_data, sealed_data };

gss_body classify(const wire::auth& credential) {
  const std::span<const std::byte> body = credential.body;
  if (body.size() < 16)
    return gss_body::sealed_data;
  if (wire::load32(&body[4]) != gss_data)
    return gss_body::control;
  return wire::load32(&body[12]) == gss_integrity ? gss_body::signed_data : gss_body::sealed_data;
}

bool is_compound(const wire::call_header& call) {
  return call.program == nfs_program && call.version == 4 && call.procedure == compound_procedure;
}

/// Any procedure that we know, other than COMPOUND.
const operation* find_procedure(const wire::call_header& call) {
  if (call.procedure == null_procedure)
    return v3::find_procedure(null_procedure); // It is the same in every program.
  if (call.program != nfs_program)
    return nullptr;
  if (call.version == 2)
    return v2::find_procedure(call.procedure);
  return call.version == 3 ? v3::find_procedure(call.procedure) : nullptr;
}

/// Stands in for the transport's visitor where nothing may be placed.
class result_counter final : public binding::visitor {
public:
  bool item(std::size_t /*offset*/, std::uint32_t /*length*/) override { return true; }
  void expect_result(std::uint32_t max_length) override { bytes_ += std::uint64_t{max_length} + 3; }
  void absent_result() override {}

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

private:
  std::uint64_t bytes_ = 0;
};

class table_binding final : public binding {
public:
  explicit table_binding(const nfs_options& options) : cap_(options.unbounded_reply) {}

  call_summary walk_call(const wire::call_header& header, reader arguments,
                         visitor& found) const override {
    if (!wire::allows_placement(header))
      return {.max_reply = bound(estimate_wrapped(header, arguments))};

    walker walk(arguments, wire::direction::call, found);
    const reply_estimate reply = estimate(header, walk);
    call_summary summary{.max_reply = bound(reply), .avoid_write_chunks = reply.avoid_write_chunks};
    summary.known_until = walk.unknown_at().value_or(summary.known_until);
    return summary;
  }

  void walk_reply(const wire::call_header& call, reader results, visitor& found) const override {
    walker walk(results, wire::direction::reply, found);
    if (is_compound(call))
      walk.compound_results();
    else if (const operation* called = find_procedure(call);
             called != nullptr && called->results.has_placeable)
      walk.results(*called);
  }

private:
  static reply_estimate estimate(const wire::call_header& header, walker& walk) {
    if (is_compound(header))
      walk.compound_arguments();
    else if (const operation* called = find_procedure(header))
      walk.arguments(*called);
    else
      return {.bounded = false}; // NFSACL and the like. Nothing in them is eligible.
    return walk.reply();
  }

  static reply_estimate estimate_wrapped(const wire::call_header& header, reader arguments) {
    const gss_body body = classify(header.credential);
    if (body == gss_body::control)
      return {.bytes = gss_control_reply_size};
    if (body == gss_body::sealed_data) {
      const operation* const called = find_procedure(header);
      if (called == nullptr || called->arguments.sizes_reply)
        return {.bounded = false};
      return {.bytes = called->results.longest + gss_wrapping_size};
    }

    arguments.skip(8); // The length of what is signed, and the sequence number.
    result_counter results;
    walker walk(arguments, wire::direction::call, results);
    reply_estimate reply = estimate(header, walk);
    reply.bytes += results.bytes() + gss_wrapping_size;
    return reply;
  }

  [[nodiscard]] std::size_t bound(const reply_estimate& reply) const {
    // Low enough that the transport can add to it.
    constexpr std::uint64_t most = std::numeric_limits<std::size_t>::max() / 2;
    const std::size_t known =
        reply_header_size + std::clamp<std::uint64_t>(reply.bytes, version_range_size, most);
    return reply.bounded ? known : std::max(known, cap_);
  }

  std::size_t cap_;
};

} // namespace
} // namespace rpcrdma::nfs

std::shared_ptr<const rpcrdma::binding> rpcrdma::nfs_binding(const nfs_options& options) {
  return std::make_shared<const nfs::table_binding>(options);
}
