// SPDX-License-Identifier: BSD-3-Clause

// The binding's tables, against messages that rpcgen's code encodes.

#include "inventor.hpp"
#include "support/catch.hpp"

#include <algorithm>

namespace nfs_test {
namespace {

/// The results as a requester receives them when each goes by a Write chunk.
stream without_items(const stream& whole) {
  stream reduced;
  auto from = whole.xdr.begin();
  for (finding mark : whole.marks) {
    if (mark.is_item()) {
      const auto item = whole.xdr.begin() + static_cast<std::ptrdiff_t>(mark.offset);
      reduced.xdr.insert(reduced.xdr.end(), from, item);
      from = item + static_cast<std::ptrdiff_t>(mark.end() - mark.offset);
      mark.offset = reduced.xdr.size();
    }
    reduced.marks.push_back(mark);
  }
  reduced.xdr.insert(reduced.xdr.end(), from, whole.xdr.end());
  return reduced;
}

/// Checks all that the binding says. Returns by how much its bound exceeds the reply.
std::size_t check_walks(const sample& made) {
  const walked_call call = walk_call(made);
  REQUIRE(call.found == made.arguments.marks);
  REQUIRE(call.known_until == all_known);
  REQUIRE(call.avoid_write_chunks == made.avoid_write_chunks);
  REQUIRE((call.max_reply >= cap) == made.unbounded);

  const stream reduced = without_items(made.results);
  REQUIRE(walk_reply(made.header(), made.results.xdr) == made.results.marks);
  REQUIRE(walk_reply(made.header(), reduced.xdr, false) == reduced.marks);
  REQUIRE(call.max_reply >= reply_header_size + reduced.xdr.size());
  return call.max_reply - reply_header_size - reduced.xdr.size();
}

/// The item after an operation is only found if that operation's shape is right.
sample as_message(const sample& made) {
  return made.version == 4 ? compound({made, write(3), read(7, 5)}) : made;
}

void check_truncations(const sample& made) {
  const auto starts = [](const findings& all, const findings& some) {
    return some.size() <= all.size() && std::equal(some.begin(), some.end(), all.begin());
  };
  const auto items_within = [](const findings& marks, std::size_t size) {
    return std::ranges::count_if(
        marks, [&](const finding& mark) { return mark.is_item() && mark.end() <= size; });
  };
  bool sound = true;
  std::size_t size = 0;
  for (; sound && size < made.arguments.xdr.size(); ++size) {
    const walked_call call = walk_call(made.header(), std::span(made.arguments.xdr).first(size));
    sound = starts(made.arguments.marks, call.found) && call.known_until == all_known &&
            items_within(call.found, SIZE_MAX) == items_within(made.arguments.marks, size);
  }
  CAPTURE(size);
  REQUIRE(sound);
  for (std::size_t kept = 0; sound && kept < made.results.xdr.size(); ++kept) {
    const findings found = walk_reply(made.header(), std::span(made.results.xdr).first(kept));
    sound = starts(made.results.marks, found) &&
            std::ranges::all_of(found, [&](const finding& mark) { return mark.offset <= kept; });
  }
  REQUIRE(sound);
}

TEST_CASE("every procedure and operation is walked as rpcgen encodes it", "[8267-07][8267-09]") {
  const std::uint32_t version = GENERATE(2U, 3U, 4U);
  inventor source(version);
  for (const std::uint32_t number : inventor::numbers(version)) {
    CAPTURE(version, number);
    for (int round = 0; round < 100; ++round)
      check_walks(as_message(source.any(version, number)));
  }
}

TEST_CASE("any COMPOUND is walked as rpcgen encodes it") {
  inventor source(1);
  for (int round = 0; round < 1000; ++round) {
    CAPTURE(round);
    check_walks(source.any_compound());
  }
}

TEST_CASE("a bound holds the longest reply, and little more") {
  const std::uint32_t version = GENERATE(2U, 3U, 4U);
  inventor source(version);
  for (const std::uint32_t number : inventor::numbers(version)) {
    CAPTURE(version, number);
    std::size_t least_spare = SIZE_MAX;
    std::size_t allowed = 8;
    for (const sample& made : source.extremes(version, number)) {
      least_spare = std::min(least_spare, check_walks(as_message(made)));
      const std::size_t slack = made.sized_by_call ? 300 : 0;
      allowed = std::max(allowed, made.unbounded ? cap : slack);
    }
    CHECK(least_spare <= allowed);
  }
}

TEST_CASE("GETATTR is bounded by the attributes that it asks for") {
  inventor source(1);
  std::vector<std::uint32_t> unbounded;
  for (std::uint32_t number = 0; number < 96; ++number) {
    CAPTURE(number);
    if (const std::optional<sample> made = source.longest_attribute(number)) {
      CHECK(check_walks(compound({*made})) == 20);
      continue;
    }
    const sample asking{
        .arguments =
            stream().words({9, 1 + (number / 32)}).zeros(number / 32).words({1U << (number % 32)})};
    CHECK(walk_call(compound({asking})).max_reply == cap);
    unbounded.push_back(number);
  }
  CHECK(unbounded.size() == 6 + 9); // ACLs and the like, and those that no RFC has defined.
}

TEST_CASE("a message cut at any byte shows only what precedes the cut") {
  const std::uint32_t version = GENERATE(2U, 3U, 4U);
  inventor source(version);
  for (const std::uint32_t number : inventor::numbers(version)) {
    CAPTURE(version, number);
    for (int round = 0; round < 2; ++round)
      check_truncations(as_message(source.any(version, number)));
  }
}

TEST_CASE("a call with any word changed yields only items that lie in it, in order") {
  inventor source(2);
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    sample made = source.any_compound();
    bytes& xdr = made.arguments.xdr;
    const auto value = static_cast<std::uint32_t>(random() >> (random() % 32));
    rpcrdma::wire::store32(&xdr[4 * (random() % (xdr.size() / 4))],
                           round % 2 == 0 ? value : ~value);

    std::size_t end = 0;
    for (const finding& mark : walk_call(made).found) {
      if (!mark.is_item())
        continue;
      REQUIRE((mark.offset > end && mark.offset % 4 == 0 && mark.end() <= xdr.size()));
      end = mark.end();
    }
  }
}

} // namespace
} // namespace nfs_test
