// SPDX-License-Identifier: BSD-3-Clause

#include "sample.hpp"

#include <algorithm>

namespace nfs_test {

namespace wire = rpcrdma::wire;

std::ostream& operator<<(std::ostream& out, const finding& found) {
  if (found.is_item())
    return out << found.length << " bytes at " << found.offset;
  if (found.what == finding::kind::expected)
    return out << "expects " << found.length;
  return out << "absent";
}

bytes pattern(std::size_t length) {
  bytes content(length);
  std::size_t state = length;
  for (std::byte& each : content) {
    state = (state * 1103515245) + 12345;
    each = static_cast<std::byte>(state >> 16U);
  }
  return content;
}

bytes flatten(const rpcrdma::message& source, std::size_t offset) {
  bytes flat(source.size() - offset);
  source.copy_to(offset, flat);
  return flat;
}

stream& stream::words(std::initializer_list<std::uint32_t> values) {
  for (const std::uint32_t value : values)
    wire::store32(&zeros(1).xdr.back() - 3, value);
  return *this;
}

stream& stream::zeros(std::size_t word_count) {
  xdr.resize(xdr.size() + (4 * word_count));
  return *this;
}

stream& stream::opaque(std::span<const std::byte> content) {
  words({static_cast<std::uint32_t>(content.size())});
  xdr.insert(xdr.end(), content.begin(), content.end());
  xdr.resize(wire::padded(xdr.size()));
  return *this;
}

stream& stream::item(std::size_t length) { return opaque(pattern(length)).has_item(length); }

stream& stream::has_item(std::size_t length, std::size_t after) {
  marks.push_back({finding::kind::item, xdr.size() - after - wire::padded(length),
                   static_cast<std::uint32_t>(length)});
  return *this;
}

stream& stream::expects(std::uint32_t length) {
  marks.push_back({finding::kind::expected, 0, length});
  return *this;
}

stream& stream::absent() {
  marks.push_back({finding::kind::absent});
  return *this;
}

stream& stream::append(const stream& more) {
  for (finding mark : more.marks) {
    mark.offset += mark.is_item() ? xdr.size() : 0;
    marks.push_back(mark);
  }
  xdr.insert(xdr.end(), more.xdr.begin(), more.xdr.end());
  return *this;
}

std::size_t stream::reduced_size() const {
  std::size_t size = xdr.size();
  for (const finding& mark : marks)
    size -= mark.is_item() ? wire::padded(mark.length) : 0;
  return size;
}

sample compound(const std::vector<sample>& operations, std::size_t tag_length) {
  const auto count = static_cast<std::uint32_t>(operations.size());
  sample whole;
  whole.arguments.opaque(pattern(tag_length)).words({2, count});
  whole.results.words({0}).opaque(pattern(tag_length)).words({count});
  for (const sample& each : operations) {
    whole.arguments.append(each.arguments);
    whole.results.append(each.results);
    whole.unbounded = whole.unbounded || each.unbounded;
    whole.avoid_write_chunks = whole.avoid_write_chunks || each.avoid_write_chunks;
  }
  return whole;
}

namespace {

stream start(std::uint32_t operation) { return stream().words({operation}); }
stream succeed(std::uint32_t operation) { return start(operation).words({0}); }
stream read_arguments(std::uint32_t count) {
  return start(25).zeros(6).words({count}).expects(count);
}

} // namespace

sample sequence() { return {.arguments = start(53).zeros(8), .results = succeed(53).zeros(9)}; }
sample putfh() { return {.arguments = start(22).opaque(pattern(28)), .results = succeed(22)}; }
sample lookup() { return {.arguments = start(15).opaque(pattern(9)), .results = succeed(15)}; }

sample read(std::uint32_t count, std::uint32_t returned) {
  return {.arguments = read_arguments(count), .results = succeed(25).words({1}).item(returned)};
}

sample failed_read(std::uint32_t count) {
  return {.arguments = read_arguments(count), .results = start(25).words({5}).absent()};
}

sample readlink(std::uint32_t length) {
  return {.arguments = start(27).expects(4096),
          .results = succeed(27).item(length),
          .avoid_write_chunks = true};
}

sample write(std::size_t length) {
  return {.arguments = start(38).zeros(7).item(length), .results = succeed(38).zeros(4)};
}

sample getattr() {
  const stream bitmap = stream().words({2, 0x0010011a, 0x00b0a23a});
  return {.arguments = start(9).append(bitmap),
          .results = succeed(9).append(bitmap).opaque(pattern(152))};
}

sample getacl(std::size_t length) {
  const stream bitmap = stream().words({1, 1U << 12U});
  return {.arguments = start(9).append(bitmap),
          .results = succeed(9).append(bitmap).opaque(pattern(length)),
          .unbounded = true};
}

sample setxattr(std::size_t length) {
  return {.arguments = start(73).words({0}).opaque(pattern(6)).opaque(pattern(length)),
          .results = succeed(73).zeros(5)};
}

sample unknown_operation(std::size_t length) {
  return {.arguments = start(200).opaque(pattern(length)),
          .results = succeed(200).opaque(pattern(length)),
          .unbounded = true};
}

bytes gss_credential(gss_service service, std::uint32_t control_procedure) {
  return stream()
      .words({1, control_procedure, 7, static_cast<std::uint32_t>(service)})
      .opaque(pattern(8))
      .xdr;
}

sample gss_wrap(sample plain, gss_service service) {
  if (service == gss_service::none)
    return plain;
  for (stream* const each : {&plain.arguments, &plain.results}) {
    *each = stream().opaque(stream().words({7}).append(*each).xdr).opaque(pattern(28));
    if (service == gss_service::privacy)
      *each = stream().opaque(pattern(each->xdr.size() + 32));
  }
  return plain;
}

bool recorder::item(std::size_t offset, std::uint32_t length) {
  found_.push_back({finding::kind::item, offset - origin_, length});
  return items_in_stream_;
}
void recorder::expect_result(std::uint32_t max_length) {
  found_.push_back({finding::kind::expected, 0, max_length});
}
void recorder::absent_result() { found_.push_back({finding::kind::absent}); }

namespace {

/// The bytes in three parts, cut where words do not end.
rpcrdma::message in_parts(std::span<const std::byte> xdr) {
  const std::size_t third = std::min(xdr.size() / 2, (xdr.size() / 3) | 1U);
  rpcrdma::message parts;
  parts.lend(xdr.first(third));
  parts.append(xdr.subspan(third, third));
  parts.lend(xdr.subspan(2 * third));
  return parts;
}

} // namespace

walked_call walk_call(const wire::call_header& header, std::span<const std::byte> arguments) {
  const rpcrdma::message call = in_parts(arguments);
  recorder visitor;
  const rpcrdma::call_summary summary =
      rpcrdma::nfs_binding()->walk_call(header, rpcrdma::reader(call), visitor);
  return {summary, visitor.found()};
}

findings walk_reply(const wire::call_header& header, std::span<const std::byte> results,
                    bool items_in_stream) {
  const rpcrdma::message reply = in_parts(results);
  recorder visitor(0, items_in_stream);
  rpcrdma::nfs_binding()->walk_reply(header, rpcrdma::reader(reply), visitor);
  return visitor.found();
}

} // namespace nfs_test
