// SPDX-License-Identifier: BSD-3-Clause

// The ONC RPC message header: RFC 5531, sections 8 and 9.

#include "wire/cursor.hpp"

#include <algorithm>

namespace rpcrdma::wire {
namespace {

constexpr std::uint32_t rpc_version = 2;
constexpr std::uint32_t msg_accepted = 0;
constexpr std::uint32_t msg_denied = 1;

status decode_auth(cursor& in, auth& out) noexcept {
  const std::byte* fields = in.position();
  if (!in.skip(8, 1))
    return status::truncated;
  out.flavor = auth_flavor{load32(fields)};
  const std::uint32_t length = load32(fields + 4);
  if (length > max_auth_size)
    return status::bad_auth;
  if (!in.skip(padded(length), 1))
    return status::truncated;
  out.body = {fields + 8, length};
  return status::ok;
}

std::size_t auth_size(const auth& value) noexcept { return 8 + padded(value.body.size()); }

std::byte* store_auth(std::byte* to, const auth& value) noexcept {
  to = store32(store_enum(to, value.flavor), static_cast<std::uint32_t>(value.body.size()));
  if (value.body.empty())
    return to;
  std::byte* end = to + padded(value.body.size());
  store32(end - 4, 0);
  std::ranges::copy(value.body, to);
  return end;
}

bool has_version_range(const reply_header& fields) noexcept {
  return fields.denied ? *fields.denied == reject_status::rpc_mismatch
                       : fields.accepted == accept_status::program_mismatch;
}

} // namespace

status decode(std::span<const std::byte> bytes, call_header& out) noexcept {
  constexpr std::size_t through_version = 12;
  constexpr std::size_t through_procedure = 24;
  const auto word = [&](std::size_t index) { return load32(bytes.data() + (4 * index)); };
  out = {};
  if (bytes.size() >= 4)
    out.xid = word(0);
  if (bytes.size() < through_version)
    return status::truncated;
  if (direction{word(1)} != direction::call)
    return status::bad_value;
  if (word(2) != rpc_version)
    return status::bad_version;
  if (bytes.size() < through_procedure)
    return status::truncated;
  out.program = word(3);
  out.version = word(4);
  out.procedure = word(5);
  cursor in(bytes.subspan(through_procedure));
  const status result = decode_auth(in, out.credential);
  return result == status::ok ? decode_auth(in, out.verifier) : result;
}

status decode(std::span<const std::byte> bytes, reply_header& out) noexcept {
  out = {};
  cursor in(bytes);
  out.xid = in.word();
  const auto type = direction{in.word()};
  const std::uint32_t outcome = in.word();
  if (in.truncated())
    return status::truncated;
  if (type != direction::reply || outcome > msg_denied)
    return status::bad_value;

  if (outcome == msg_accepted) {
    if (const status result = decode_auth(in, out.verifier); result != status::ok)
      return result;
    out.accepted = accept_status{in.word()};
  } else {
    out.denied = reject_status{in.word()};
    if (*out.denied == reject_status::auth_error)
      out.auth_status = in.word();
    else if (*out.denied != reject_status::rpc_mismatch)
      return status::bad_value;
  }
  if (has_version_range(out)) {
    out.low = in.word();
    out.high = in.word();
  }
  return in.truncated() ? status::truncated : status::ok;
}

std::size_t encoded_size(const call_header& fields) noexcept {
  return 24 + auth_size(fields.credential) + auth_size(fields.verifier);
}

std::size_t encoded_size(const reply_header& fields) noexcept {
  if (fields.denied)
    return has_version_range(fields) ? 24 : 20;
  return 16 + auth_size(fields.verifier) + (has_version_range(fields) ? 8 : 0);
}

std::size_t encode(const call_header& fields, std::span<std::byte> out) noexcept {
  const std::size_t size = encoded_size(fields);
  if (size > out.size() ||
      std::max(fields.credential.body.size(), fields.verifier.body.size()) > max_auth_size)
    return 0;
  std::byte* to =
      store32(store_enum(store32(out.data(), fields.xid), direction::call), rpc_version);
  to = store32(store32(store32(to, fields.program), fields.version), fields.procedure);
  store_auth(store_auth(to, fields.credential), fields.verifier);
  return size;
}

std::size_t encode(const reply_header& fields, std::span<std::byte> out) noexcept {
  const std::size_t size = encoded_size(fields);
  if (size > out.size() || fields.verifier.body.size() > max_auth_size)
    return 0;
  std::byte* to = store_enum(store32(out.data(), fields.xid), direction::reply);
  if (fields.denied)
    to = store_enum(store32(to, msg_denied), *fields.denied);
  else
    to = store_enum(store_auth(store32(to, msg_accepted), fields.verifier), fields.accepted);

  if (has_version_range(fields))
    store32(store32(to, fields.low), fields.high);
  else if (fields.denied)
    store32(to, fields.auth_status);
  return size;
}

const char* describe(const reply_header& fields) noexcept {
  if (fields.denied)
    return *fields.denied == reject_status::auth_error ? "authentication refused"
                                                       : "RPC version not supported";
  switch (fields.accepted) {
  case accept_status::success:
    return "success";
  case accept_status::program_unavailable:
    return "no such program";
  case accept_status::program_mismatch:
    return "no such program version";
  case accept_status::procedure_unavailable:
    return "no such procedure";
  case accept_status::garbage_arguments:
    return "arguments not understood";
  case accept_status::system_error:
    return "system error";
  }
  return "unknown status";
}

bool allows_placement(const call_header& call) noexcept {
  if (call.credential.flavor != auth_flavor::gss)
    return true;
  // RFC 2203, section 5: version, gss_proc, seq_num, service, handle.
  constexpr std::uint32_t gss_data = 0;
  constexpr std::uint32_t service_none = 1;
  const auto body = call.credential.body;
  return body.size() >= 16 && load32(body.data() + 4) == gss_data &&
         load32(body.data() + 12) == service_none;
}

} // namespace rpcrdma::wire
