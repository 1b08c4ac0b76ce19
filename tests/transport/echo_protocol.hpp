// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The protocol of the transport's tests. Arguments and results are both
//
//   opaque placeable<><>;   // each element may be placed directly
//   opaque plain<>;         // this one may not
//
// and the results equal the arguments.

#include "support/words.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <functional>

namespace rpcrdma::test {

inline constexpr std::uint32_t echo_program = 0x20000001;

/// An RPC call header. The credential is AUTH_NONE unless another is given.
inline word_string call_words(std::uint32_t xid, std::uint32_t flavor = 0,
                              const word_string& credential = {}) {
  return join(
      word_string{xid, 0, 2, echo_program, 1, 1, flavor, std::uint32_t(4 * credential.size())},
      credential, word_string{0, 0});
}
inline word_string reply_words(std::uint32_t xid) { return {xid, 1, 0, 0, 0, 0}; }

inline byte_string xdr_opaque(const byte_string& content) {
  return join(from_words({std::uint32_t(content.size())}), content,
              byte_string(wire::padded(content.size()) - content.size()));
}

/// Arguments with items of these sizes.
inline byte_string echo_arguments(const std::vector<std::size_t>& items, std::size_t plain = 4) {
  byte_string stream = from_words({std::uint32_t(items.size())});
  for (const std::size_t size : items) {
    const byte_string item = xdr_opaque(patterned(size, stream.size()));
    stream = join(std::move(stream), item);
  }
  return join(std::move(stream), xdr_opaque(patterned(plain)));
}

inline byte_string flat(const message& whole, std::size_t from = 0) {
  byte_string joined(whole.size() - from);
  whole.copy_to(from, joined);
  return joined;
}

inline message message_of(const byte_string& content) {
  message made;
  made.append(content);
  return made;
}

class echo_binding final : public binding {
public:
  call_summary walk_call(const wire::call_header& /*header*/, reader in,
                         visitor& found) const override {
    std::size_t rest = 24 + 4;
    for (std::uint32_t count = in.u32(); count != 0 && in.ok(); --count, rest += 4)
      found.expect_result(walk_item(in, found));
    return {.max_reply = rest + in.remaining()};
  }

  void walk_reply(const wire::call_header& /*call*/, reader in, visitor& found) const override {
    for (std::uint32_t count = in.u32(); count != 0 && in.ok(); --count)
      walk_item(in, found);
  }

private:
  static std::uint32_t walk_item(reader& in, visitor& found) {
    const std::uint32_t length = in.u32();
    if (in.ok() && found.item(in.offset(), length))
      in.skip(wire::padded(length));
    return length;
  }
};

inline connection_options with_echo_binding(connection_options options = {}) {
  options.binding = std::make_shared<echo_binding>();
  return options;
}

inline message echo_of(const request& call) {
  const reader arguments = call.arguments();
  message answer = call.start_reply();
  answer.append(call.body(), arguments.offset(), arguments.remaining());
  return answer;
}

inline void serve_echo(request call) { call.reply(echo_of(call)); }

/// What a call's handler was told.
struct call_record {
  int completions = 0;
  error failure;
  reply answer;
  std::function<void()> then;

  [[nodiscard]] reply_handler handler() {
    return [this](const error& outcome, reply received) {
      ++completions;
      failure = outcome;
      answer = std::move(received);
      if (then)
        then();
    };
  }
  [[nodiscard]] bool done() const { return completions != 0; }
  /// Completed once, with these results.
  [[nodiscard]] bool echoed(const byte_string& arguments) const {
    return completions == 1 && !failure && flat(answer.body(), 24) == arguments;
  }
};

} // namespace rpcrdma::test
