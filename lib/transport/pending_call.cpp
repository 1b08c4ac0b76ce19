// SPDX-License-Identifier: BSD-3-Clause
#include "transport/pending_call.hpp"

#include "transport/limits.hpp"
#include "transport/placement.hpp"
#include "wire/plain.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

constexpr std::size_t credential_flavor_offset = 24;
constexpr std::size_t longest_error_reply = 32;

bool is_whole_call(const message_body& call) noexcept {
  return call.size >= wire::shortest_call && call.size % 4 == 0 &&
         wire::direction{call.word(4)} == wire::direction::call;
}

error over_limit(std::string_view what, std::size_t size, std::size_t limit) {
  return {errc::too_large, fmt::format("{} is {} bytes, over the limit of {} that follows from "
                                       "connection_options::max_payload",
                                       what, size, limit)};
}

} // namespace

[[gnu::flatten, gnu::noinline]] bool
pending_call::prepare_in_full(const call_options& options, const connection_options& limits) {
  if (error refusal = find_bounds(options, limits))
    failure = std::move(refusal);
  return !failure;
}

error pending_call::find_bounds(const call_options& options, const connection_options& limits) {
  const message_body& call = body_of(body);
  const std::size_t longest = max_message(limits);
  if (!is_whole_call(call))
    return {errc::bad_message,
            "a call has to be a whole RPC call message, from its XID on, in 4-byte words"};
  if (call.size > longest)
    return over_limit("the call", call.size, longest);
  if (options.max_reply > longest)
    return over_limit("call_options::max_reply", options.max_reply, longest);

  has_bounds = true;
  xid = call.word(0);
  max_reply = options.max_reply;
  if (options.via != nullptr)
    via = *options.via;
  if (limits.binding || !call.items.empty() || !options.results.empty())
    if (error refusal = find_placeable(options, limits))
      return refusal;

  if (max_reply == 0 && !result_sizes.empty() && !may_place)
    max_reply = limits.inline_size;
  if (max_reply != 0) {
    // RFC 8166, section 8.2.2.2: the verifier may be as long as any.
    const auto flavor = wire::auth_flavor{call.word(credential_flavor_offset)};
    max_reply = std::max(max_reply, longest_error_reply) +
                (flavor != wire::auth_flavor::none ? wire::max_auth_size : 0);
  }
  if (!may_place) {
    for (const std::size_t size : result_sizes)
      max_reply += wire::padded(size);
    result_sizes.clear();
  }
  return {};
}

error pending_call::find_placeable(const call_options& options, const connection_options& limits) {
  const message_body& call = body_of(body);
  const std::size_t longest = max_message(limits);
  rpc_header_scratch scratch; // NOLINT(*-member-init)
  const bool understood = decode_rpc_header(call, header, scratch) == wire::status::ok;
  may_place = understood && wire::allows_placement(header);
  if (understood && limits.binding) {
    call_summary summary;
    if (error thrown = mark_arguments(*limits.binding, header, body, result_sizes, summary))
      return thrown;
    max_reply = max_reply != 0 ? max_reply : std::min(summary.max_reply, longest);
    avoid_write_chunks = summary.avoid_write_chunks;
  }
  if (!call.items.empty() && (call.items.front().offset < wire::encoded_size(header) ||
                              std::ranges::any_of(call.items, &item::absent)))
    return {errc::bad_message, "a call's marks have to be items of its arguments"};
  header.credential.body = header.verifier.body = {};

  for (std::size_t& size : result_sizes)
    size = std::min(size, longest);
  result_memory.assign(options.results.begin(), options.results.end());
  result_sizes.resize(std::max(result_sizes.size(), result_memory.size()));
  for (std::size_t index = 0; index < result_memory.size(); ++index)
    result_sizes[index] = std::min(result_memory[index].size(), longest);
  return {};
}

[[gnu::noinline]] void pending_call::forget_bounds() noexcept {
  has_bounds = may_place = avoid_write_chunks = false;
  max_reply = 0;
  result_sizes.clear();
  result_memory.clear();
  via.reset();
}

call_shape pending_call::shape() const noexcept {
  const message_body* call = access::body(body);
  return {call, may_place ? std::span(call->items) : std::span<const item>(), result_sizes,
          max_reply, avoid_write_chunks};
}

void pending_call::take_plain_reply(std::span<const std::byte> whole) {
  message_body* reused = access::body(body);
  std::swap(access::body(answer.body()), access::body(body));
  copy_message_bytes(reused->storage.get(), whole.data(), whole.size());
  // After the copy, since letting a buffer go can run the application's code.
  if (!reused->is_flat) {
    state = call_state::finished;
    reused->make_spare();
  }
  reused->resize_flat(whole.size());
}

void pending_call::check_reply(const binding* rules) {
  const message_body& stream = body_of(answer.body());
  const auto start =
      stream.parts.empty() ? std::span<std::byte>() : stream.parts.front().bytes.bytes();
  const bool is_plain_success = (rules == nullptr || stream.placed.empty()) &&
                                stream.size % 4 == 0 && wire::is_plain_success(start) &&
                                wire::load32(start.data()) == xid;
  if (!is_plain_success)
    if (error fault = find_reply_fault(rules))
      failure = std::move(fault);
}

[[gnu::noinline]] error pending_call::find_reply_fault(const binding* rules) {
  const message_body& stream = body_of(answer.body());
  wire::reply_header outcome;
  const wire::status decoded = stream.parts.empty()
                                   ? wire::status::truncated
                                   : wire::decode(stream.parts.front().bytes.bytes(), outcome);
  if (decoded != wire::status::ok || outcome.xid != xid)
    return {errc::bad_reply,
            fmt::format("the reply's RPC header is unusable: {}",
                        decoded != wire::status::ok ? wire::describe(decoded) : "its XID differs")};
  if (stream.size % 4 != 0)
    return {errc::bad_reply,
            fmt::format("the reply has {} bytes, which is not whole XDR words", stream.size)};
  if (rules == nullptr || stream.placed.empty() || !outcome.succeeded())
    return {};
  return splice_results(*rules, header, answer.body(), wire::encoded_size(outcome));
}

} // namespace rpcrdma::detail
