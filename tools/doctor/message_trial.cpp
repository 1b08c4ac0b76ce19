// SPDX-License-Identifier: BSD-3-Clause
// A call holds its number, the size and form of the result that it wants, and an opaque
// argument. The reply holds the opaque result. The number says which bytes each of them must have.

#include "doctor/message_trial.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace rpcrdma::doctor {
namespace {

constexpr std::uint32_t trial_program = 0x40000000; // The first that RFC 5531 calls transient.
/// More than the transport's header, the RPC header and our own words take together.
constexpr std::size_t header_room = 128;
/// It is odd, so that a payload between two guards is not aligned.
constexpr std::size_t guard_size = 61;
constexpr std::byte guard_byte{0xa5};

constexpr std::array every_form{
    message_form{"inline"},
    message_form{"Read chunk", transfer_form::placed},
    message_form{"Write chunk", transfer_form::in_send, transfer_form::placed},
    message_form{"Long Call", transfer_form::whole},
    message_form{"Long Reply", transfer_form::in_send, transfer_form::whole},
    message_form{"16 calls at once", both_chunks.argument, both_chunks.result, false, 16},
    message_form{.name = "callback", .is_callback = true}};

/// How far the counters have moved since this was made.
class counter_change {
public:
  explicit counter_change(const context& owner) : owner_(&owner) {
    for (const counter& each : owner.counters())
      before_[each.name] = each.value;
  }

  [[nodiscard]] std::uint64_t of(const char* name) const {
    return owner_->count(name) - before_.at(name);
  }
  void require(const char* name, std::uint64_t expected) const {
    if (of(name) != expected)
      throw exception(errc::fabric_failure,
                      fmt::format("the counter {} rose by {}, not {}", name, of(name), expected));
  }

private:
  const context* owner_;
  std::map<std::string, std::uint64_t> before_;
};

void append_opaque(message& to, const buffer& payload, transfer_form way) {
  if (way == transfer_form::placed)
    return to.append_placeable(payload);
  to.append_u32(static_cast<std::uint32_t>(payload.size()));
  to.append(payload);
  std::ranges::fill(to.extend(wire::padded(payload.size()) - payload.size()), std::byte{0});
}

std::vector<std::byte> read_opaque(reader& from) {
  const std::size_t length = from.u32();
  std::vector<std::byte> content(std::min(length, from.remaining()));
  from.copy(content);
  return content;
}

buffer between_guards(const buffer& memory) {
  return memory.slice(guard_size, memory.size() - (2 * guard_size));
}

/// Returns how the keys were ended, in words.
std::string check_key_counters(const counter_change& change, const connection_info& link) {
  const bool by_window = link.registration == registration::window;
  const std::uint64_t made = change.of(by_window ? "windows_bound" : "regions_exposed");
  const std::uint64_t by_peer = change.of("remote_invalidations");
  change.require(by_window ? "regions_exposed" : "windows_bound", 0);
  change.require("local_invalidations", by_window ? made - by_peer : 0);
  if (!link.remote_invalidation)
    change.require("remote_invalidations", 0);
  else if (by_peer == 0)
    throw exception(errc::unsupported,
                    "the data arrived intact, but the device carried out no Send "
                    "with Invalidate, so each key was ended locally");
  else
    change.require("remote_invalidations", change.of("invalidations_sent"));
  return by_window ? fmt::format("{} windows, {} of them invalidated remotely", made, by_peer)
                   : fmt::format("{} regions", made);
}

} // namespace

message_trial::message_trial(loopback& place, connection_options options)
    : place_(&place), longest_(std::max(options.max_payload, 2 * options.inline_size)),
      data_(longest_) {
  place.begin("connecting");
  options.max_payload = longest_;
  options.connect_timeout = place.limit();
  const auto on_request = [this](request call) { serve(std::move(call)); };
  server_options serving{.transport = options};
  serving.on_accept = [&place](const endpoint& peer) {
    return place.admits(peer) ? &place.engine() : nullptr;
  };
  // The client reports a lost connection itself, unless it has left on purpose, to start over.
  serving.on_close = [this](const connection&, const error& why) {
    if (why != errc::connection_lost)
      keep_cause(failure_, why);
  };
  responder_.emplace(place.engine(), place.address(), on_request, std::move(serving));

  options.source = place.expect_connection().to_string();
  client_options calling{.transport = options, .reconnect_attempts = 0, .on_callback = on_request};
  calling.on_connect = [this](const connection& opened) { outgoing_ = opened; };
  calling.on_close = [this](const connection&, const error& why) { keep_cause(failure_, why); };
  requester_.emplace(place.engine(), responder_->address(), std::move(calling));
  place.wait([this] { return failure_ || outgoing_.is_open(); });
  if (failure_)
    throw exception(failure_);
  responder_->stop_listening();
}

void message_trial::exchange(const message_form& form, std::size_t size) {
  place_->begin(fmt::format("moving {} bytes ({})", size, form.name));
  const counter_change change(place_->context());
  for (unsigned started = 0; started < form.at_once; ++started)
    start(form, size);
  // A call whose invalidation fails has its reply all the same, so the connection is asked too.
  place_->wait([this] {
    return failure_ || std::ranges::all_of(
                           calls_, [](const open_call& each) { return each.answer.has_value(); });
  });
  if (failure_)
    throw exception(failure_);
  for (open_call& each : calls_)
    check_result(each);
  calls_.clear();

  // The two ends share a context, and each counts the chunk.
  const auto times = [&](bool used) { return used ? 2 * form.at_once : 0; };
  change.require("read_chunks", times(form.argument == transfer_form::placed));
  change.require("long_calls", times(form.argument == transfer_form::whole));
  change.require("write_chunks", times(form.result == transfer_form::placed));
  change.require("long_replies", times(form.result == transfer_form::whole));
}

std::string message_trial::exchange_all() {
  const counter_change change(place_->context());
  std::vector<const char*> names;
  for (const message_form& form : every_form) {
    for (const std::size_t size : sizes_for(form))
      exchange(form, size);
    names.push_back(form.name);
  }
  place_->begin("counting the keys");
  return fmt::format("{} calls of up to {} bytes ({}); {}", change.of("replies_received"), longest_,
                     fmt::join(names, ", "), check_key_counters(change, info()));
}

// Adapters treat a Send differently up to some tens or hundreds of bytes, and a transfer's last
// packet and last page are where they go wrong.
std::vector<std::size_t> message_trial::sizes_for(const message_form& form) const {
  const std::size_t threshold = info().send_threshold;
  if (!form.has_chunks())
    return {0, 1, 150, threshold - header_room};
  if (form.at_once > 1)
    return {threshold + 1};
  std::vector<std::size_t> sizes{threshold + 1, 16384, 65538, longest_ - 1, longest_};
  std::erase_if(sizes, [&](std::size_t each) { return each <= threshold || each > longest_; });
  return sizes;
}

void message_trial::start(const message_form& form, std::size_t size) {
  const auto size_for = [&](transfer_form way) {
    return way == transfer_form::in_send && form.has_chunks() ? 0 : size;
  };
  // The pool's memory stays registered and lent memory does not, so they take different paths.
  const auto as_passed = [&](const buffer& memory) {
    const buffer inside = between_guards(memory);
    return size % 2 == 0 ? inside : buffer::lend(inside.bytes());
  };
  const auto allocate = [&](std::size_t length) {
    buffer memory = place_->context().allocate(length + (2 * guard_size));
    std::memset(memory.data(), static_cast<int>(guard_byte), memory.size());
    return memory;
  };

  open_call& call = calls_.emplace_back();
  call.number = std::exchange(next_number_, next_number_ + 2);
  call.result_size = size_for(form.result);
  call.argument = allocate(size_for(form.argument));
  std::ranges::copy(data_.payload(call.number, size_for(form.argument)),
                    between_guards(call.argument).data());
  message body = requester_->start_call(trial_program, 1, 1);
  body.append_u32(call.number);
  body.append_u32(static_cast<std::uint32_t>(call.result_size));
  body.append_u32(static_cast<std::uint32_t>(form.result));
  append_opaque(body, as_passed(call.argument), form.argument);

  call_options options{.timeout = std::chrono::nanoseconds::max()}; // The wait has the deadline.
  buffer result;
  if (form.result == transfer_form::placed) {
    call.room = allocate(size);
    result = as_passed(call.room);
    options.results = {&result, 1};
  } else if (form.result == transfer_form::whole) {
    options.max_reply = size + header_room;
  }
  const auto on_reply = [this, &call](const error& failure, reply answer) {
    keep_cause(failure_, failure);
    call.answer = std::move(answer);
  };
  if (form.is_callback)
    incoming_.call(std::move(body), options, on_reply);
  else
    requester_->call(std::move(body), options, on_reply);
}

void message_trial::serve(request call) {
  if (call.connection() != outgoing_)
    incoming_ = call.connection();
  reader in = call.arguments();
  const std::uint32_t number = in.u32();
  const std::size_t result_size = in.u32();
  const auto way = static_cast<transfer_form>(in.u32());
  const auto asked = std::ranges::find(calls_, number, &open_call::number);
  try {
    if (asked == calls_.end() || asked->result_size != result_size)
      throw exception(errc::fabric_failure, "the call is damaged: no such call was made");
    require_intact(read_opaque(in), data_.payload(number, between_guards(asked->argument).size()),
                   "the argument");
    const buffer result = result_size == 0 ? buffer() : call.reply_buffer(result_size);
    std::ranges::copy(data_.payload(number + 1, result_size), result.data());
    message answer = call.start_reply();
    append_opaque(answer, result, way);
    call.reply(std::move(answer));
  } catch (const exception& failure) {
    keep_cause(failure_, failure.cause());
  }
}

void message_trial::check_result(open_call& call) const {
  if (!call.room.empty()) {
    const std::vector<std::byte> guard(guard_size, guard_byte);
    require_intact(call.room.bytes().first(guard_size), guard, "the memory before the result");
    require_intact(call.room.bytes().last(guard_size), guard, "the memory after the result");
    if (!call.answer->splice(call.answer->results().offset() + 4, call.result_size))
      throw exception(errc::bad_reply, "the Write chunk does not have the result's length");
  }
  reader in = call.answer->results();
  require_intact(read_opaque(in), data_.payload(call.number + 1, call.result_size), "the result");
}

} // namespace rpcrdma::doctor
