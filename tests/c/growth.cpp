// SPDX-License-Identifier: BSD-3-Clause
// Structs that carry their size, from a program that was compiled for an earlier or a later
// release.
#include "fixture.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace c_test {
namespace {

constexpr char unowned = '\xff';

/// A struct as another release has it: the first `size` bytes of `value`, or all of them and then
/// zeros. The bytes after it would be refused as a number, and would crash as a pointer.
template <class Struct> class resized {
public:
  resized(const Struct& value, std::size_t size) : size_(size), bytes_(2 * sizeof value, unowned) {
    std::fill_n(bytes_.begin(), size, 0);
    std::memcpy(bytes_.data(), &value, std::min(size, sizeof value));
    std::memcpy(bytes_.data(), &size, sizeof size);
  }

  Struct* get() { return reinterpret_cast<Struct*>(bytes_.data()); }
  char& last_byte() { return bytes_.at(size_ - 1); }
  [[nodiscard]] bool is_untouched_beyond() const {
    return std::all_of(bytes_.begin() + static_cast<std::ptrdiff_t>(size_), bytes_.end(),
                       [](char each) { return each == unowned; });
  }

private:
  std::size_t size_;
  std::vector<char> bytes_;
};

/// Calls `use` with each size of a struct that holds only zeros.
template <class Struct, class F> void check_sizes(const std::string& name, const F& use) {
  for (std::size_t size = 0; size <= sizeof(Struct) + alignof(Struct); ++size) {
    INFO(name << " of " << size << " bytes");
    resized<Struct> given({}, size);
    const int result = use(given.get());
    if (size >= sizeof(Struct) || (size > sizeof size && size % alignof(Struct) == 0)) {
      REQUIRE_OK(result);
      CHECK(given.is_untouched_beyond());
    } else {
      CHECK(result == RPCRDMA_ERR_BAD_OPTION);
      CHECK_THAT(verdict(result), Catch::StartsWith(name + ".size is " + std::to_string(size)));
    }
  }
}

} // namespace

TEST_CASE("C: every struct works at each size that a release can give it, and at no other") {
  pair both;
  both.run_until([&] { return both.accepted != nullptr; });
  const auto listen = [&](const rpcrdma_server_options* options) {
    return rpcrdma_server_create(both.engine, "iwarp://127.0.0.1:0", options, pair::keep, &both,
                                 server().out());
  };
#define CHECK_SIZES(type, call) check_sizes<type>(#type, [&](auto* given) { return call; })
  CHECK_SIZES(rpcrdma_context_options, rpcrdma_context_create(given, context().out()));
  CHECK_SIZES(rpcrdma_engine_options, rpcrdma_engine_create(both.context, given, engine().out()));
  CHECK_SIZES(rpcrdma_server_options, listen(given));
  CHECK_SIZES(rpcrdma_client_options,
              rpcrdma_client_create(both.engine, both.url(), given, client().out()));
  CHECK_SIZES(rpcrdma_call_options, rpcrdma_client_call(both.client, both.start_call(), given,
                                                        completion::record, &both.result, nullptr));
  CHECK_SIZES(rpcrdma_connection_info, rpcrdma_connection_get_info(both.accepted, given));
#undef CHECK_SIZES

  check_sizes<rpcrdma_connection_options>("rpcrdma_connection_options", [&](auto* given) {
    auto options = sized<rpcrdma_server_options>();
    options.transport = given;
    return listen(&options);
  });
  check_sizes<rpcrdma_binding_options>("rpcrdma_binding_options", [&](auto* given) {
    given->walk_call = [](void*, const rpcrdma_call_header*, rpcrdma_walk*) {
      return std::size_t{0};
    };
    return rpcrdma_binding_create(given, binding().out());
  });
}

TEST_CASE("C: a shorter struct keeps the fields that it has, and gets defaults for the rest") {
  auto transport = sized<rpcrdma_connection_options>();
  transport.inline_size = 2048;
  transport.credits = 8;
  resized shorter(transport, offsetof(rpcrdma_connection_options, credits));
  auto serving = sized<rpcrdma_server_options>();
  serving.transport = shorter.get();
  auto calling = sized<rpcrdma_client_options>();
  calling.transport = shorter.get();

  pair both;
  REQUIRE_OK(both.restart(&serving, &calling));
  REQUIRE(both.round_trip() == 0);
  connection link;
  REQUIRE_OK(rpcrdma_client_connection(both.client, link.out()));
  auto info = sized<rpcrdma_connection_info>();
  REQUIRE_OK(rpcrdma_connection_get_info(link, &info));
  CHECK(info.send_threshold == 2048);
  CHECK(info.credits == 64);
}

TEST_CASE("C: peer_timeout_ms is read only from a struct that has it") {
  auto transport = sized<rpcrdma_connection_options>();
  transport.peer_timeout_ms = 999;
  auto serving = sized<rpcrdma_server_options>();
  serving.transport = &transport;
  pair both;
  CHECK_THAT(verdict(both.restart(&serving, nullptr)), Catch::Contains("peer_timeout is 999 ms"));
  transport.size = offsetof(rpcrdma_connection_options, peer_timeout_ms);
  REQUIRE_OK(both.restart(&serving, nullptr));
  transport.size = sizeof transport;
  transport.peer_timeout_ms = -1;
  REQUIRE_OK(both.restart(&serving, nullptr));
}

TEST_CASE("C: a result fills the fields that both sides know, and no others") {
  pair both;
  both.run_until([&] { return both.accepted != nullptr; });
  const std::size_t size = GENERATE(offsetof(rpcrdma_connection_info, receive_threshold),
                                    sizeof(rpcrdma_connection_info) + 8);
  resized<rpcrdma_connection_info> info({}, size);
  if (size > sizeof(rpcrdma_connection_info))
    info.last_byte() = 7;
  REQUIRE_OK(rpcrdma_connection_get_info(both.accepted, info.get()));
  CHECK(info.get()->size == size);
  CHECK(info.get()->send_threshold == 2048);
  CHECK(info.is_untouched_beyond());
  if (size > sizeof(rpcrdma_connection_info))
    CHECK(info.last_byte() == 7);
}

TEST_CASE("C: a struct from a later release is refused if it sets a new field") {
  resized<rpcrdma_context_options> longer({}, sizeof(rpcrdma_context_options) + 8);
  longer.last_byte() = 1;
  CHECK(rpcrdma_context_create(longer.get(), context().out()) == RPCRDMA_ERR_BAD_OPTION);
  CHECK_THAT(rpcrdma_last_error()->detail, Catch::Contains("from a later release"));
}

} // namespace c_test
