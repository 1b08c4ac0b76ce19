// SPDX-License-Identifier: BSD-3-Clause

// The NFS binding. The input is an RPC call header, whose XID says how to walk, and then XDR that
// is walked both as arguments and as results.

#include "fuzz/fuzzer.hpp"
#include "support/capture.hpp"

#include <rpcrdma/nfs.hpp>

#include <map>

namespace rpcrdma::fuzz {
namespace {

struct walk_record final : binding::visitor {
  struct found_item {
    std::size_t offset;
    std::uint32_t length;
    bool operator==(const found_item&) const = default;
  };

  bool item(std::size_t offset, std::uint32_t length) override {
    items.push_back({offset + removed, length});
    removed += in_stream ? 0 : wire::padded(length);
    return in_stream;
  }
  void expect_result(std::uint32_t max_length) override { results.push_back(max_length); }
  void absent_result() override { results.push_back(0); }

  [[nodiscard]] bool agrees_with(const walk_record& other) const {
    return items == other.items && results == other.results;
  }

  bool in_stream = true;
  std::size_t removed = 0;
  std::vector<found_item> items; ///< With the offsets of the whole stream.
  word_string results;
};

/// Each part is an allocation of its own, so that AddressSanitizer sees a read past it.
struct cut_message {
  cut_message(byte_view bytes, std::size_t part_size) {
    for (input rest(bytes); !rest.empty();) {
      const byte_view part = rest.take(part_size);
      whole.lend(parts.emplace_back(part.begin(), part.end()));
    }
  }

  std::vector<byte_string> parts;
  message whole;
};

/// The stream without its items. Nothing if the last one runs past the end.
std::optional<byte_string> without_items(byte_view xdr, const walk_record& found) {
  byte_string kept;
  std::size_t next = 0;
  for (const auto& [offset, length] : found.items) {
    require(offset % 4 == 0 && offset >= next + 4 && offset <= xdr.size(),
            "an item is out of order, or out of the message");
    require(wire::load32(&xdr[offset - 4]) == length, "an item does not follow its length");
    kept = join(std::move(kept), xdr.subspan(next, offset - next));
    next = offset + wire::padded(length);
  }
  return next <= xdr.size() ? std::optional(join(kept, xdr.subspan(next))) : std::nullopt;
}

void check_arguments(const binding& rules, const wire::call_header& header, byte_view xdr,
                     const cut_message& one, const cut_message& many) {
  walk_record found;
  walk_record again;
  const call_summary summary = rules.walk_call(header, reader(one.whole), found);
  const call_summary same = rules.walk_call(header, reader(many.whole), again);
  require(found.agrees_with(again) && summary.max_reply == same.max_reply &&
              summary.known_until == same.known_until,
          "a call's walk depends on its parts");
  require(summary.max_reply >= 24 && summary.max_reply <= SIZE_MAX / 2 + 24,
          "the bound on a reply is too short for a header, or too long to add to");
  require(wire::allows_placement(header) || (found.items.empty() && found.results.empty()),
          "something that RPCSEC_GSS protects would be placed");
  without_items(xdr, found);
}

void check_results(const binding& rules, const wire::call_header& header, byte_view xdr,
                   const cut_message& one, const cut_message& many) {
  walk_record found;
  walk_record again;
  rules.walk_reply(header, reader(one.whole), found);
  rules.walk_reply(header, reader(many.whole), again);
  require(found.agrees_with(again), "a reply's walk depends on its parts");

  if (const std::optional<byte_string> kept = without_items(xdr, found)) {
    const cut_message reduced(*kept, SIZE_MAX);
    walk_record placed;
    placed.in_stream = false;
    rules.walk_reply(header, reader(reduced.whole), placed);
    require(placed.items == found.items, "a requester would put results back in other places");
  }
}

byte_string nfs_call(std::uint32_t version, std::uint32_t procedure, const word_string& body,
                     const word_string& credential = {0, 0}) {
  return from_words(join(word_string{5, 0, 2, 100003, version, procedure}, credential,
                         word_string{0, 0}, body, word_string(24)));
}

} // namespace

void fuzz_nfs(input in) {
  static const std::shared_ptr<const binding> rules = nfs_binding();
  const byte_view bytes = in.rest();
  wire::call_header header;
  if (wire::decode(bytes, header) != wire::status::ok)
    return;
  const byte_view xdr = bytes.subspan(wire::encoded_size(header));
  const cut_message one(xdr, SIZE_MAX);
  const cut_message many(xdr, 1 + (xdr.size() / 32) + (header.xid % 64));
  check_arguments(*rules, header, xdr, one, many);
  header.credential.body = header.verifier.body = {};
  check_results(*rules, header, xdr, one, many);
}

seed_list nfs_seeds() {
  seed_list seeds;
  for (std::uint32_t number = 0; number < 78; ++number) {
    seeds.push_back(nfs_call(4, 1, {0, 2, 1, number}));
    seeds.push_back(nfs_call(4, 1, {0, 0, 2, number}));
    seeds.push_back(nfs_call(2 + (number % 2), number / 2, {}));
  }
  for (std::uint32_t service = 1; service <= 3; ++service)
    seeds.push_back(nfs_call(3, 6, {}, {6, 20, 1, 0, 1, service, 0}));

  // Linux's calls, and its results behind their calls' headers.
  for (const test::captured_connection& each : test::linux_capture()) {
    std::map<std::uint32_t, byte_string> headers;
    for (const test::captured_send& send : each.sends) {
      wire::header transport;
      require(wire::decode(send.bytes, transport) == wire::status::ok, "the capture is damaged");
      const byte_view rpc = std::span(send.bytes).subspan(transport.size);
      if (wire::call_header call; wire::decode(rpc, call) == wire::status::ok) {
        headers[call.xid] = join(byte_string(), rpc.first(wire::encoded_size(call)));
        seeds.emplace_back(rpc.begin(), rpc.end());
      } else if (rpc.size() > 24) {
        seeds.push_back(join(headers[transport.xid], rpc.subspan(24)));
      }
    }
  }
  return seeds;
}

} // namespace rpcrdma::fuzz
