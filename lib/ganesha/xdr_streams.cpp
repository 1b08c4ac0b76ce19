// SPDX-License-Identifier: BSD-3-Clause
#include "ganesha/xdr_streams.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace rpcrdma::ganesha {
namespace {

constexpr std::size_t word_size = BYTES_PER_XDR_UNIT;

constexpr std::size_t rounded_up(std::size_t size) {
  return (size + word_size - 1) / word_size * word_size;
}

template <class Stream> Stream& as(XDR* stream) noexcept { return *static_cast<Stream*>(stream); }

} // namespace

xdr_ranges::xdr_ranges(const xdr_ops& operations, xdr_op direction) noexcept : XDR{} {
  x_ops = &operations;
  x_op = direction;
  x_base = &x_v; // `xdr_tail_update` also writes to what this points at.
}

XDR::xdr_ops xdr_ranges::common_operations() noexcept {
  xdr_ops all{};
  all.x_getunit = [](XDR*, std::uint32_t*) { return false; };
  all.x_putunit = [](XDR*, std::uint32_t) { return false; };
  all.x_getbytes = [](XDR*, char*, u_int) { return false; };
  all.x_putbytes = [](XDR*, const char*, u_int) { return false; };
  all.x_getbufs = all.x_putbufs = [](XDR*, xdr_uio*, u_int) { return false; };
  all.x_newbuf = [](XDR*) { return false; };
  all.x_allochdrs = [](XDR*, u_int, xdr_vio*, int) { return false; };

  all.x_destroy = [](XDR* stream) { delete &as<xdr_ranges>(stream); };
  all.x_getpostn = [](XDR* stream) {
    return static_cast<u_int>(as<xdr_ranges>(stream).position());
  };
  all.x_setpostn = [](XDR* stream, u_int to) { return as<xdr_ranges>(stream).seek(to); };
  all.x_iovcount = [](XDR* stream, u_int start, u_int count) {
    return as<xdr_ranges>(stream).describe(start, count, nullptr);
  };
  all.x_fillbufs = [](XDR* stream, u_int start, xdr_vio* vectors, u_int count) {
    return as<xdr_ranges>(stream).describe(start, count, vectors) >= 0;
  };
#ifdef XDR_GETSTARTDATAPOS // An opaque's data may lie apart from its length. Here it never does.
  all.x_getstartdatapos = [](XDR*, u_int start, u_int) { return start; };
  all.x_getenddatapos = [](XDR*, u_int start, u_int count) { return start + count; };
#endif
  return all;
}

void xdr_ranges::settle() noexcept {
  range& here = ranges_[current_];
  here.size = std::max(here.size, static_cast<std::size_t>(x_data - here.data));
}

void xdr_ranges::enter(std::size_t index, std::size_t offset) noexcept {
  const range& here = ranges_[current_ = index];
  x_v.vio_base = x_v.vio_head = here.data;
  x_v.vio_tail = here.data + here.size;
  x_v.vio_wrap = here.data + here.room;
  x_data = here.data + offset;
}

std::size_t xdr_ranges::position() const noexcept {
  auto total = static_cast<std::size_t>(x_data - ranges_[current_].data);
  for (const range& before : std::span(ranges_).first(current_))
    total += before.size;
  return total;
}

bool xdr_ranges::seek(std::size_t to) noexcept {
  settle();
  std::size_t index = 0;
  for (; index + 1 < ranges_.size() && to >= ranges_[index].size; ++index)
    to -= ranges_[index].size;
  if (to > ranges_[index].size)
    return false;
  enter(index, to);
  return true;
}

int xdr_ranges::describe(std::size_t start, std::size_t count, xdr_vio* vectors) noexcept {
  settle();
  int found = 0;
  for (const range& each : ranges_) {
    const std::size_t skipped = std::min(start, each.size);
    const std::size_t taken = std::min(count, each.size - skipped);
    start -= skipped;
    count -= taken;
    if (taken == 0)
      continue;
    std::uint8_t* const head = each.data + skipped;
    if (vectors != nullptr)
      vectors[found] = {head,    head, head + taken, head + taken, static_cast<u_int>(taken),
                        VIO_DATA};
    ++found;
  }
  return count == 0 ? found : -1;
}

xdr_decoder::xdr_decoder(const message& source) : xdr_ranges(operations(), XDR_DECODE) {
  ranges_.reserve(source.part_count());
  for (std::size_t index = 0; index < source.part_count(); ++index) {
    const std::span<const std::byte> part = source.part(index);
    // NOLINTNEXTLINE(*-const-cast): a received call is in writable memory that only it uses.
    auto* const data = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(part.data()));
    ranges_.push_back({data, part.size(), part.size()});
  }
  enter(0);
}

const XDR::xdr_ops& xdr_decoder::operations() noexcept {
  static const xdr_ops table = [] {
    xdr_ops all = common_operations();
    all.x_getbytes = [](XDR* stream, char* to, u_int count) {
      return as<xdr_decoder>(stream).read(std::as_writable_bytes(std::span(to, count)));
    };
    all.x_getunit = [](XDR* stream, std::uint32_t* to) {
      std::array<std::byte, word_size> word{};
      const bool is_there = as<xdr_decoder>(stream).read(word);
      *to = wire::load32(word.data());
      return is_there;
    };
    return all;
  }();
  return table;
}

bool xdr_decoder::read(std::span<std::byte> to) noexcept {
  for (;;) {
    const std::size_t count = std::min(to.size(), xdr_tail_inline(this));
    std::copy_n(reinterpret_cast<const std::byte*>(x_data), count, to.begin());
    x_data += count;
    to = to.subspan(count);
    if (to.empty() || current_ + 1 == ranges_.size())
      return to.empty();
    enter(current_ + 1);
  }
}

// NOLINTNEXTLINE(*-member-init): no byte of the first block is sent before it has been written.
xdr_encoder::xdr_encoder() : xdr_ranges(operations(), XDR_ENCODE) {
  ranges_.push_back({first_block_.data(), 0, first_block_.size()});
  enter(0);
}

xdr_encoder::~xdr_encoder() {
  for (xdr_uio* buffers : adopted_)
    buffers->uio_release(buffers, UIO_FLAG_NONE);
}

message xdr_encoder::finish() {
  settle();
  message whole;
  for (const range& each : ranges_)
    if (each.size != 0)
      whole.lend(std::as_bytes(std::span(each.data, each.size)));
  return whole;
}

template <auto step, class... Args> bool xdr_encoder::attempt(XDR* stream, Args... args) noexcept {
  try {
    return (as<xdr_encoder>(stream).*step)(args...);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

const XDR::xdr_ops& xdr_encoder::operations() noexcept {
  static const xdr_ops table = [] {
    xdr_ops all = common_operations();
    all.x_putbytes = attempt<&xdr_encoder::write>;
    all.x_putunit = attempt<&xdr_encoder::write_word>;
    all.x_putbufs = attempt<&xdr_encoder::adopt>;
    all.x_newbuf = attempt<&xdr_encoder::split>;
    all.x_allochdrs = attempt<&xdr_encoder::add_gss_tokens>;
    return all;
  }();
  return table;
}

bool xdr_encoder::write(const char* bytes, u_int count) {
  if (count > xdr_size_inline(this)) {
    if (current_ + 1 != ranges_.size()) // After a seek, only what is there may be overwritten.
      return false;
    open_range(count);
  }
  x_data = std::copy_n(reinterpret_cast<const std::uint8_t*>(bytes), count, x_data);
  return true;
}

bool xdr_encoder::write_word(std::uint32_t word) {
  const std::uint32_t in_network_order = htonl(word);
  return write(reinterpret_cast<const char*>(&in_network_order), word_size);
}

bool xdr_encoder::adopt(xdr_uio* buffers, u_int /*flags*/) {
  const std::span<const xdr_vio> vectors(&buffers->uio_vio[0], buffers->uio_count);
  std::size_t left = 0;
  for (const xdr_vio& each : vectors)
    left += static_cast<std::size_t>(each.vio_tail - each.vio_head);
  // Ganesha 6 rounds READ data of an odd length up by the wrong amount, to no whole word. The word
  // before the data has its true length.
  if (left % word_size != 0 && x_data - x_v.vio_head >= std::ptrdiff_t{word_size})
    left =
        std::min<std::size_t>(left, wire::load32(reinterpret_cast<std::byte*>(x_data) - word_size));
  const std::size_t round_up = rounded_up(left) - left;

  adopted_.push_back(buffers);
  ++buffers->uio_references;
  close_range();
  for (const xdr_vio& each : vectors) {
    const auto size = std::min(left, static_cast<std::size_t>(each.vio_tail - each.vio_head));
    ranges_.push_back({each.vio_head, size, size});
    left -= size;
  }
  if (round_up != 0)
    ranges_.push_back({new_block(round_up), round_up, round_up});
  enter(ranges_.size() - 1, ranges_.back().size); // It is full, so the next write opens another.
  return true;
}

bool xdr_encoder::split() {
  open_range(0);
  return true;
}

/// RPCSEC_GSS has described the bytes from `start` on, with the tokens that it wants around them.
/// This makes room for those. For a header it has split the stream at `start` before.
bool xdr_encoder::add_gss_tokens(u_int start, xdr_vio* vectors, int count) {
  if (!seek(start))
    return false;
  const bool is_split = x_data == x_v.vio_head;
  const auto first_data = static_cast<std::ptrdiff_t>(current_);
  close_range();

  const std::span all(vectors, static_cast<std::size_t>(count));
  for (std::size_t index = 0; index < all.size(); ++index) {
    xdr_vio& token = all[index];
    const bool is_header = token.vio_type == VIO_HEADER;
    if (is_header && !is_split)
      return false;
    if (token.vio_type == VIO_DATA)
      continue;
    token.vio_base = token.vio_head = new_block(token.vio_length);
    token.vio_tail = token.vio_wrap = token.vio_head + token.vio_length;
    ranges_.insert(is_header ? ranges_.begin() + first_data : ranges_.end(),
                   {token.vio_head, token.vio_length, token.vio_length});
    if (token.vio_type == VIO_TRAILER_LEN && index + 1 < all.size())
      wire::store32(reinterpret_cast<std::byte*>(token.vio_head), all[index + 1].vio_length);
  }
  enter(ranges_.size() - 1, ranges_.back().size);
  return true;
}

void xdr_encoder::close_range() noexcept {
  settle();
  range& last = ranges_.back();
  if (last.room != last.size)
    unused_ = {last.data + last.size, last.room - last.size};
  last.room = last.size;
}

void xdr_encoder::open_range(std::size_t count) {
  constexpr std::size_t least_block = 8192;
  close_range();
  if (unused_.size() < count || unused_.empty()) {
    const std::size_t size = std::max(rounded_up(count), least_block);
    unused_ = {new_block(size), size};
  }
  ranges_.push_back({unused_.data(), 0, unused_.size()});
  unused_ = {};
  enter(ranges_.size() - 1);
}

std::uint8_t* xdr_encoder::new_block(std::size_t size) { return blocks_.emplace_back(size).data(); }

} // namespace rpcrdma::ganesha
