// SPDX-License-Identifier: BSD-3-Clause
#include "transport/placement.hpp"

#include "engine/memory.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

struct passive_visitor : binding::visitor {
  bool item(std::size_t /*offset*/, std::uint32_t /*length*/) override { return true; }
  void expect_result(std::uint32_t /*max_length*/) override {}
  void absent_result() override {}

protected:
  ~passive_visitor() = default;
};

/// Adds marks to a message, and stops at one that a damaged message cannot hold.
struct marker final : passive_visitor {
  message_body* target = nullptr;
  std::vector<std::size_t>* results = nullptr;

  bool item(std::size_t offset, std::uint32_t length) override {
    const detail::item found{offset, length, false};
    if (target != nullptr && offset != 0 && offset % 4 == 0 && offset >= marked_until() &&
        found.padded_end() <= target->size)
      target->add_item(found);
    else
      target = nullptr;
    return true;
  }
  void expect_result(std::uint32_t max_length) override {
    if (results != nullptr)
      results->push_back(max_length);
  }
  void absent_result() override {
    if (target != nullptr && results == nullptr)
      target->add_item({marked_until(), 0, true});
  }

private:
  [[nodiscard]] std::size_t marked_until() const noexcept {
    return target->items.empty() ? 0 : target->items.back().padded_end();
  }
};

/// Ticks off a call's Read chunks against its items.
struct chunk_checker final : passive_visitor {
  std::span<const detail::item> unmatched;

  bool item(std::size_t offset, std::uint32_t length) override {
    // A chunk may include the item's round-up, but only whole: RFC 8166, section 3.4.5.2.
    if (!unmatched.empty() && unmatched.front().offset == offset &&
        (unmatched.front().length == length || unmatched.front().length == wire::padded(length)))
      unmatched = unmatched.subspan(1);
    return true;
  }
};

/// Lists, as the reply's items, where its Write chunks belong in the reduced stream.
struct chunk_locator final : passive_visitor {
  message_body* answer = nullptr;
  bool consistent = true;

  bool item(std::size_t offset, std::uint32_t length) override {
    const placed_chunk* chunk = take_chunk(*answer, length);
    if (chunk == nullptr)
      return true;
    consistent = consistent && chunk->bytes.size() == length && offset <= answer->size &&
                 (answer->items.empty() || offset >= answer->items.back().offset);
    answer->add_item({offset, length, false});
    return false;
  }
  void absent_result() override { take_chunk(*answer, 0); }
};

struct result_measurer final : passive_visitor {
  std::size_t bytes = 0;

  void expect_result(std::uint32_t max_length) override { bytes += whole_pages(max_length); }
};

struct result_finder final : passive_visitor {
  std::optional<detail::item> first;

  bool item(std::size_t offset, std::uint32_t length) override {
    first = first.value_or(detail::item{offset, length, false});
    return true;
  }
  void absent_result() override { first = first.value_or(detail::item{.absent = true}); }
};

wire::call_header without_auth_bodies(wire::call_header header) noexcept {
  header.credential.body = header.verifier.body = {};
  return header;
}

error run_binding(errc on_throw, std::string_view function, const auto& walk) {
  try {
    walk();
    return {};
  } catch (const std::exception& thrown) {
    return {on_throw, fmt::format("the binding's {} threw: {}", function, thrown.what())};
  } catch (...) {
    return {on_throw, fmt::format("the binding's {} threw", function)};
  }
}

} // namespace

placed_chunk* take_chunk(message_body& answer, std::size_t result_length) noexcept {
  if (answer.next_placed == answer.placed.size())
    return nullptr;
  placed_chunk& chunk = answer.placed[answer.next_placed];
  // RFC 8267 has a result with no data use up its chunk; RFC 8166, and Linux, pass the chunk on to
  // the next result. A chunk that holds data shows which was done.
  if (result_length != 0 || chunk.bytes.empty())
    ++answer.next_placed;
  return result_length != 0 && chunk.had_room ? &chunk : nullptr;
}

error mark_arguments(const binding& rules, const wire::call_header& header, message& call,
                     std::vector<std::size_t>& results, call_summary& summary) {
  marker found;
  found.target = body_of(call).items.empty() ? &body_of(call) : nullptr;
  found.results = &results;
  return run_binding(errc::bad_message, "walk_call", [&] {
    summary = rules.walk_call(header, reader(call, wire::encoded_size(header)), found);
  });
}

error check_eligible(const binding& rules, const wire::call_header& header, const message& call,
                     std::span<const item> chunks) {
  chunk_checker found;
  found.unmatched = chunks;
  call_summary summary;
  if (error thrown = run_binding(errc::bad_message, "walk_call", [&] {
        summary = rules.walk_call(header, reader(call, wire::encoded_size(header)), found);
      }))
    return thrown;
  if (!found.unmatched.empty() && found.unmatched.front().offset < summary.known_until)
    return {errc::bad_message, "a Read chunk is not an item that may be placed directly"};
  return {};
}

error mark_results(const binding& rules, const wire::call_header& header, message& answer) {
  marker found;
  found.target = &body_of(answer);
  rpc_header_scratch scratch; // NOLINT(*-member-init)
  wire::reply_header outcome;
  if (decode_rpc_header(*found.target, outcome, scratch) != wire::status::ok ||
      !outcome.succeeded())
    return {};
  return run_binding(errc::bad_message, "walk_reply", [&] {
    rules.walk_reply(without_auth_bodies(header), reader(answer, wire::encoded_size(outcome)),
                     found);
  });
}

std::size_t room_for_reply(const binding& rules, const wire::call_header& header,
                           const message& call, std::size_t inline_size) {
  result_measurer found;
  call_summary summary;
  const error thrown = run_binding(errc::bad_message, "walk_call", [&] {
    summary = rules.walk_call(header, reader(call, wire::encoded_size(header)), found);
  });
  const std::size_t rest = std::min<std::size_t>(summary.max_reply, UINT32_MAX);
  return thrown ? 0 : found.bytes + (rest > inline_size ? rest : 0);
}

std::optional<item> find_first_result(const binding& rules, const wire::call_header& header,
                                      std::span<const std::byte> start) {
  wire::reply_header outcome;
  if (wire::decode(start, outcome) != wire::status::ok || !outcome.succeeded())
    return std::nullopt;
  message part;
  part.lend(start);
  result_finder found;
  const error thrown = run_binding(errc::bad_reply, "walk_reply", [&] {
    rules.walk_reply(without_auth_bodies(header), reader(part, wire::encoded_size(outcome)), found);
  });
  return thrown ? std::nullopt : found.first;
}

error splice_results(const binding& rules, const wire::call_header& header, message& answer,
                     std::size_t results_offset) {
  message_body& body = body_of(answer);
  chunk_locator found;
  found.answer = &body;
  if (error thrown = run_binding(errc::bad_reply, "walk_reply", [&] {
        rules.walk_reply(without_auth_bodies(header), reader(answer, results_offset), found);
      }))
    return thrown;

  const auto holds_data = [](const placed_chunk& each) { return !each.bytes.empty(); };
  if (!found.consistent ||
      static_cast<std::size_t>(std::ranges::count_if(body.placed, holds_data)) != body.items.size())
    return {errc::bad_reply, "the reply's Write chunks do not match its results"};

  std::size_t inserted = 0;
  auto where = body.items.begin();
  for (placed_chunk& each : body.placed) {
    if (!holds_data(each))
      continue;
    body.insert(where->offset + inserted, std::move(each.bytes));
    inserted += wire::padded((where++)->length);
  }
  body.items.clear();
  body.placed.clear();
  body.next_placed = 0;
  return {};
}

} // namespace rpcrdma::detail
