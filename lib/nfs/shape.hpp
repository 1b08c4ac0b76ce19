// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Shapes: as much of an XDR type as it takes to pass over a value, and to know how long one can be.
//
// A shape is put together at compile time, in the order of the fields:
//
//     stateid + hyper + word + placeable        the arguments of an NFSv4 WRITE
//
// It is a flat list of steps, in which a step that has a body is followed by that body. Limits, as
// in `opaque(128)`, only bound replies. No walk enforces them: that is the NFS decoder's job.

#include <rpcrdma/wire.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <stdexcept>

namespace rpcrdma::nfs {

enum class step_kind : std::uint8_t {
  fixed,     ///< `value` bytes.
  opaque,    ///< A length, and that many bytes with their round-up.
  placeable, ///< The same, and eligible for direct placement.
  optional,  ///< A boolean, and the body if it is true.
  array,     ///< A count, and the body that many times.
  list,      ///< The body after each true boolean, up to a false one.
  choice,    ///< A discriminant. The body is a run of the next three.
  label,     ///< The discriminant `value` shares the next arm.
  arm,       ///< The body for the discriminant `value`.
  otherwise, ///< The body for any other.

  // What arguments say about the reply.
  read_count,        ///< A word: the length of a result that may be placed.
  reply_count,       ///< A word: the reply may have that many units of `value` bytes.
  attribute_request, ///< A bitmap: the reply has these NFSv4 attributes.
  expect_result,     ///< No bytes. The reply has a result of up to `value` bytes to be placed.
  add_to_reply,      ///< No bytes. The reply may be `value` bytes longer.
  avoid_chunks,      ///< No bytes. See `call_summary::avoid_write_chunks`.

  absent_result, ///< No bytes. The error arm of an operation whose result would be placed.
};

struct step {
  step_kind kind{};
  std::uint8_t body = 0; ///< How many of the following steps belong to this one.
  std::uint16_t value = 0;
};

struct shape {
  std::array<step, 44> storage{};
  std::uint8_t count = 0;
  bool bounded = true;        ///< If not, `longest` counts only the parts that are.
  bool has_placeable = false; ///< If not, a walk of results finds nothing in it.
  bool sizes_reply = false;   ///< These arguments have to be read to bound the reply.
  std::uint32_t longest = 0;  ///< In bytes, without what may be placed and what the call sizes.

  [[nodiscard]] constexpr std::span<const step> steps() const { return {storage.data(), count}; }
};

/// One shape after the other. A shape that outgrows its storage does not compile.
consteval shape operator+(shape first, const shape& second) {
  for (const step each : second.steps())
    first.storage.at(first.count++) = each;
  first.bounded = first.bounded && second.bounded;
  first.has_placeable = first.has_placeable || second.has_placeable;
  first.sizes_reply = first.sizes_reply || second.sizes_reply;
  first.longest += second.longest;
  return first;
}

/// A step that takes `own_bytes` of the stream, and its body.
consteval shape make_step(step_kind kind, std::uint16_t value, std::uint32_t own_bytes,
                          const shape& body = {}) {
  shape head{.count = 1, .longest = own_bytes};
  head.storage[0] = {kind, body.count, value};
  return head + body;
}

consteval shape unbounded(shape type) {
  type.bounded = false;
  return type;
}

// The types of RFC 4506.

inline constexpr shape nothing{};
consteval shape words(std::uint16_t count) {
  return make_step(step_kind::fixed, static_cast<std::uint16_t>(4 * count), 4U * count);
}
inline constexpr shape word = words(1);
inline constexpr shape hyper = words(2);

consteval shape opaque(std::uint32_t limit) {
  return make_step(step_kind::opaque, 0, 4 + static_cast<std::uint32_t>(wire::padded(limit)));
}
consteval shape opaque() { return unbounded(opaque(0)); }

consteval shape optional(const shape& type) { return make_step(step_kind::optional, 0, 4, type); }
consteval shape list(const shape& entry) {
  return unbounded(make_step(step_kind::list, 0, 4, entry));
}
consteval shape array(std::uint32_t limit, shape element) {
  if (element.longest == 0)
    throw std::logic_error("an element must take bytes, or a peer's count would set our work");
  element.longest *= limit;
  return make_step(step_kind::array, 0, 4, element);
}
consteval shape array(const shape& element) { return unbounded(array(0, element)); }

consteval shape when(std::uint16_t value, const shape& type) {
  return make_step(step_kind::arm, value, 0, type);
}
consteval shape when(std::initializer_list<std::uint16_t> values, const shape& type) {
  shape labels;
  for (const std::uint16_t value : std::span(values).first(values.size() - 1))
    labels = labels + make_step(step_kind::label, value, 0);
  return labels + when(std::span(values).back(), type);
}
consteval shape otherwise(const shape& type) { return make_step(step_kind::otherwise, 0, 0, type); }

/// A union of `when` arms, and perhaps a last `otherwise`.
template <class... Arms> consteval shape choice(const Arms&... arms) {
  shape body = (... + arms);
  body.longest = std::max({arms.longest...});
  return make_step(step_kind::choice, 0, 4, body);
}

// Direct placement, and the size of the reply. See `step_kind`.

inline constexpr shape placeable = []() consteval {
  shape item = make_step(step_kind::placeable, 0, 4);
  item.has_placeable = true;
  return item;
}();

consteval shape sizing(shape argument) {
  argument.sizes_reply = true;
  return argument;
}
inline constexpr shape read_count = sizing(make_step(step_kind::read_count, 0, 4));
inline constexpr shape attribute_request = sizing(make_step(step_kind::attribute_request, 0, 4));
consteval shape reply_count(std::uint16_t unit = 1) {
  return sizing(make_step(step_kind::reply_count, unit, 4));
}
consteval shape expect_result(std::uint16_t limit) {
  return sizing(make_step(step_kind::expect_result, limit, 0));
}
consteval shape add_to_reply(std::uint16_t bytes) {
  return sizing(make_step(step_kind::add_to_reply, bytes, 0));
}
inline constexpr shape avoid_chunks = make_step(step_kind::avoid_chunks, 0, 0);
inline constexpr shape absent_result = make_step(step_kind::absent_result, 0, 0);

/// A variable part of a result, which the arguments bound with one of the steps above.
consteval shape as_asked(shape result) {
  result.bounded = true;
  return result;
}

// Results, which start with a status.

consteval shape either(const shape& success, const shape& failure) {
  return choice(when(0, success), otherwise(failure));
}
consteval shape on_success(const shape& success) { return either(success, nothing); }
/// Success has data, and so has one error.
consteval shape on_success_or(const shape& success, std::uint16_t error, const shape& detail) {
  return choice(when(0, success), when(error, detail), otherwise(nothing));
}
inline constexpr shape status = word;

/// A procedure of NFSv2 or NFSv3, or an operation of NFSv4.
struct operation {
  std::uint32_t number = 0;
  shape arguments;
  shape results;
};

/// `find_in` relies on this.
consteval bool is_consecutive(std::span<const operation> table) {
  return std::ranges::adjacent_find(table, [](const operation& one, const operation& next) {
           return next.number != one.number + 1;
         }) == table.end();
}

constexpr const operation* find_in(std::span<const operation> table, std::uint32_t number) {
  const std::uint32_t index = number - table.front().number;
  return index < table.size() ? &table[index] : nullptr;
}

} // namespace rpcrdma::nfs
