// SPDX-License-Identifier: BSD-3-Clause

// Builds the packets of a conversation by hand. tshark.cpp has Wireshark check them.

#include "conversation.hpp"

#include <pcap/dlt.h>

#include <utility>

namespace rpcrdma::test {
namespace {

byte_string two_bytes(std::size_t value) {
  return {static_cast<std::byte>(value >> 8U), static_cast<std::byte>(value)};
}

std::uint32_t size_word(const byte_string& data) { return static_cast<std::uint32_t>(data.size()); }

byte_string slice(const byte_string& data, std::size_t from, std::size_t most) {
  const auto part = std::span(data).subspan(from, std::min(most, data.size() - from));
  return {part.begin(), part.end()};
}

word_string address_words(const wire::segment& target) {
  return {static_cast<std::uint32_t>(target.offset >> 32U),
          static_cast<std::uint32_t>(target.offset)};
}

/// Side 0 is the client.
class link_layer {
public:
  explicit link_layer(encapsulation via) : via_(via) {
    result.link_type = DLT_EN10MB;
    if (via == encapsulation::infiniband_erf)
      result.link_type = DLT_ERF;
    if (via == encapsulation::iwarp_ipv6_cooked || via == encapsulation::iwarp_cooked2)
      result.link_type = via == encapsulation::iwarp_cooked2 ? DLT_LINUX_SLL2 : DLT_LINUX_SLL;
  }

  /// `packet` starts with the Base Transport Header.
  void add_infiniband(unsigned from, const byte_string& packet) {
    const byte_string body = join(packet, byte_string(4)); // The invariant CRC.
    if (via_ == encapsulation::roce1)
      return add_link(0x8915, join(ipv6_header(from, 0x1b, body), body));
    if (via_ != encapsulation::infiniband_erf)
      return add_ip(from, 17,
                    join(from_words({(49152U << 16U) | 4791, (8 + size_word(body)) << 16U}), body));
    const byte_string local = join(
        from_words({0x00020000 | (2 - from), ((2 + (size_word(body) / 4)) << 16U) | (1 + from)}),
        body, byte_string(2));
    add_frame(
        join(from_words({0, 0, 0x15040000 | (16 + size_word(local)), size_word(local)}), local));
  }

  void add_ip(unsigned from, std::uint32_t protocol, const byte_string& payload) {
    if (via_ == encapsulation::roce2_ipv6_vlan || via_ == encapsulation::iwarp_ipv6_cooked)
      return add_link(0x86dd, join(ipv6_header(from, protocol, payload), payload));
    add_link(0x0800, join(from_words({0x45000000 | (20 + size_word(payload)), 0x4000,
                                      0x40000000 | (protocol << 16U), 0xc0000201 + from,
                                      0xc0000202 - from}),
                          payload));
  }

  recording result;

private:
  static byte_string ipv6_header(unsigned from, std::uint32_t next, const byte_string& payload) {
    return from_words({0x60000000, (size_word(payload) << 16U) | (next << 8U) | 64, 0x20010db8, 0,
                       0, 1 + from, 0x20010db8, 0, 0, 2 - from});
  }

  void add_link(std::uint32_t type, const byte_string& payload) {
    if (via_ == encapsulation::iwarp_cooked2)
      return add_frame(join(from_words({type << 16U, 1, 0x00010006, 0, 0}), payload));
    if (via_ == encapsulation::iwarp_ipv6_cooked)
      return add_frame(join(from_words({1, 0x00060000, 0, type}), payload));
    const byte_string tag =
        via_ == encapsulation::roce2_ipv6_vlan ? from_words({0x81006007}) : byte_string();
    byte_string frame =
        join(from_words({0x02000000, 0x00010200, 2}), tag, two_bytes(type), payload);
    frame.resize(std::max<std::size_t>(frame.size(), 60));
    add_frame(frame);
  }

  void add_frame(const byte_string& data) {
    result.frames.push_back(
        {data, data.size(), std::chrono::microseconds(50) * result.frames.size()});
  }

  encapsulation via_;
};

class rc_carrier {
public:
  rc_carrier(link_layer& out, const conversation& talk) : out_(&out) {
    word_string request{0xc1,
                        0,
                        0,
                        0x01060000 | 20049,
                        0,
                        0,
                        0,
                        0,
                        queue_pairs[0] << 8U,
                        0,
                        0,
                        psns_[1] << 8U,
                        0xffff3000,
                        0x00010002};
    request.resize(35);
    manage(0, 0x10,
           join(request, word_string{0x00400000 | 700, 0, 0, 0, 0xc0000201, 0, 0, 0, 0xc0000202},
                talk.client_says));
    manage(1, 0x13,
           join(word_string{0x5e, 0xc1, 0, queue_pairs[1] << 8U, 0, psns_[0] << 8U, 0, 0, 0},
                talk.server_says));
    manage(0, 0x14, {0xc1, 0x5e});
  }

  void send(unsigned from, const byte_string& data, std::uint32_t key) {
    const word_string last = key != 0 ? word_string{key} : word_string();
    train(from, psns_.at(from), data, {0, 1, key != 0 ? 0x16U : 2, key != 0 ? 0x17U : 4}, {}, last);
    packet(1 - from, 0x11, psns_.at(from) - 1, {0x1f000000}, {});
  }

  void write(const wire::segment& target) {
    train(1, psns_[1], byte_string(target.length), {6, 7, 8, 10}, rdma_header(target), {});
  }

  void read(const wire::segment& target) {
    packet(1, 0x0c, psns_[1], rdma_header(target), {});
    train(0, psns_[1], byte_string(target.length), {0x0d, 0x0e, 0x0f, 0x10}, {0}, {0});
  }

  void close() { manage(0, 0x15, {0xc1, 0x5e, queue_pairs[1] << 8U}); }

private:
  static constexpr std::array<std::uint32_t, 2> queue_pairs{0x31, 0x42};
  static constexpr std::size_t mtu = 1024;

  static word_string rdma_header(const wire::segment& target) {
    return join(address_words(target),
                word_string{static_cast<std::uint32_t>(target.handle), target.length});
  }

  /// The opcodes are First, Middle, Last and Only. An Only has one of the two extra headers.
  void train(unsigned from, std::uint32_t& psn, const byte_string& data,
             const std::array<std::uint32_t, 4>& opcodes, const word_string& on_first,
             const word_string& on_last) {
    if (data.size() <= mtu)
      return packet(from, opcodes[3], psn++, on_first.empty() ? on_last : on_first, data);
    packet(from, opcodes[0], psn++, on_first, slice(data, 0, mtu));
    for (std::size_t at = mtu; at < data.size(); at += mtu) {
      const bool is_last = at + mtu >= data.size();
      packet(from, opcodes.at(is_last ? 2 : 1), psn++, is_last ? on_last : word_string(),
             slice(data, at, mtu));
    }
  }

  void packet(unsigned from, std::uint32_t opcode, std::uint32_t psn, const word_string& more,
              const byte_string& payload) {
    const std::uint32_t pad = (4 - (size_word(payload) % 4)) % 4;
    out_->add_infiniband(from, join(from_words({(opcode << 24U) | (pad << 20U) | 0xffff,
                                                queue_pairs.at(1 - from), psn & 0xffffffU}),
                                    from_words(more), payload, byte_string(pad)));
  }

  void manage(unsigned from, std::uint32_t attribute, word_string body) {
    body.resize(58);
    out_->add_infiniband(from,
                         from_words(join(word_string{0x6400ffff, 1, 0, 0x80010000, 1, 0x01070203, 0,
                                                     0, 1, attribute << 16U, 0},
                                         body)));
  }

  link_layer* out_;
  std::array<std::uint32_t, 2> psns_{0xfffffc, 0xfffff9};
};

class tcp_carrier {
public:
  tcp_carrier(link_layer& out, const conversation& talk, std::size_t segment_size)
      : out_(&out), segment_size_(segment_size) {
    segment(0, 0x02, {});
    segment(1, 0x12, {});
    for (const unsigned from : {0U, 1U}) {
      const byte_string data = from_words(from == 0 ? talk.client_says : talk.server_says);
      segment(from, 0x18,
              join(conform::to_bytes(from == 0 ? "MPA ID Req Frame" : "MPA ID Rep Frame"),
                   from_words({0x00010000 | size_word(data)}), data));
    }
  }

  void send(unsigned from, const byte_string& data, std::uint32_t key) {
    ++sends_.at(from);
    for (std::size_t at = 0; at < data.size(); at += longest)
      fpdu(from, at + longest >= data.size(), key != 0 ? 0x0144 : 0x0143,
           {key, 0, sends_.at(from), static_cast<std::uint32_t>(at)}, slice(data, at, longest));
    push(from);
  }

  void write(const wire::segment& target) { tagged(1, 0x8140, target); }

  void read(const wire::segment& target) {
    const word_string request{0x77, 0, 0, target.length, static_cast<std::uint32_t>(target.handle)};
    fpdu(1, true, 0x0141, {0, 1, ++reads_, 0}, from_words(join(request, address_words(target))));
    push(1);
    tagged(0, 0x8142, {wire::remote_key{0x77}, target.length, 0});
    push(0);
  }

  void close() {
    push(1);
    segment(0, 0x11, {});
    segment(1, 0x11, {});
  }

private:
  static constexpr std::size_t longest = 1400;

  void tagged(unsigned from, std::uint32_t control, wire::segment rest) {
    while (rest.length != 0) {
      const auto part = std::min<std::uint32_t>(rest.length, longest);
      fpdu(from, part == rest.length, control,
           join(word_string{static_cast<std::uint32_t>(rest.handle)}, address_words(rest)),
           byte_string(part));
      rest = {rest.handle, rest.length - part, rest.offset + part};
    }
  }

  void fpdu(unsigned from, bool is_last, std::uint32_t control, const word_string& header,
            const byte_string& payload) {
    const byte_string ulpdu =
        join(two_bytes(control | (is_last ? 0x4000U : 0)), from_words(header), payload);
    byte_string whole = join(two_bytes(ulpdu.size()), ulpdu);
    whole.resize(wire::padded(whole.size()) + 4);
    unsent_.at(from) = join(unsent_.at(from), whole);
    if (segment_size_ == 0)
      push(from);
  }

  void push(unsigned from) {
    const byte_string all = std::exchange(unsent_.at(from), {});
    const std::size_t size = segment_size_ != 0 ? segment_size_ : all.size();
    for (std::size_t at = 0; at < all.size(); at += size)
      segment(from, 0x18, slice(all, at, size));
  }

  void segment(unsigned from, std::uint32_t flags, const byte_string& data) {
    const std::uint32_t ports = from == 0 ? (700U << 16U) | 20049 : (20049U << 16U) | 700;
    out_->add_ip(from, 6,
                 join(from_words({ports, sequences_.at(from), sequences_.at(1 - from),
                                  0x5000ffff | (flags << 16U), 0}),
                      data));
    sequences_.at(from) += size_word(data) + ((flags & 3U) != 0 ? 1 : 0);
  }

  link_layer* out_;
  std::size_t segment_size_;
  std::array<std::uint32_t, 2> sequences_{0xfffffe00, 0xfffffc00};
  std::array<std::uint32_t, 2> sends_{};
  std::uint32_t reads_ = 0;
  std::array<byte_string, 2> unsent_;
};

template <class Carrier> void carry(Carrier carrier, const conversation& talk) {
  for (const step& each : talk.steps) {
    if (each.kind == step::type::write)
      carrier.write(each.target);
    else if (each.kind == step::type::read)
      carrier.read(each.target);
    else
      carrier.send(each.kind == step::type::call ? 0 : 1, each.bytes(), each.invalidates);
  }
  carrier.close();
}

} // namespace

recording record(const conversation& talk, encapsulation via, std::size_t segment_size) {
  link_layer out(via);
  if (via < encapsulation::iwarp)
    carry(rc_carrier(out, talk), talk);
  else
    carry(tcp_carrier(out, talk, segment_size), talk);
  return std::move(out.result);
}

} // namespace rpcrdma::test
