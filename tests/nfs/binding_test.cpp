// SPDX-License-Identifier: BSD-3-Clause

// The binding's rules, beyond its tables.

#include "inventor.hpp"
#include "support/catch.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

namespace {
thread_local std::size_t allocation_count = 0;
}

void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
  ++allocation_count;
  return std::malloc(size == 0 ? 1 : size);
}
void* operator new(std::size_t size) {
  if (void* const memory = operator new(size, std::nothrow))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace nfs_test {
namespace {

using rpcrdma::wire::auth_flavor;
using rpcrdma::wire::call_header;

/// What a 4096-byte Send leaves beside a header with a Write chunk, and the longest verifier.
constexpr std::size_t inline_room = 4096 - 52 - rpcrdma::wire::max_auth_size;

walked_call walk_gss(const sample& plain, gss_service service) {
  const bytes credential = gss_credential(service);
  return walk_call(plain.header({auth_flavor::gss, credential}),
                   gss_wrap(plain, service).arguments.xdr);
}

/// Counts, and so allocates nothing itself.
struct tally final : rpcrdma::binding::visitor {
  bool item(std::size_t /*offset*/, std::uint32_t /*length*/) override {
    ++items;
    return true;
  }
  void expect_result(std::uint32_t /*max_length*/) override {}
  void absent_result() override {}
  std::size_t items = 0;
};

TEST_CASE("ordinary calls need no Reply chunk") {
  inventor source(1);
  const sample open = source.any(4, 18);
  const sample getfh = source.any(4, 10);
  const sample access = source.any(4, 3);
  const sample lock = source.any(4, 12);
  for (const sample& made : {compound({sequence(), putfh(), read(1 << 20, 0)}),
                             compound({sequence(), putfh(), read(1 << 20, 0), getattr()}),
                             compound({sequence(), putfh(), write(1 << 20), getattr()}),
                             compound({sequence(), putfh(), lookup(), getfh, getattr()}),
                             compound({sequence(), putfh(), open, getfh, access, getattr()}),
                             compound({sequence(), putfh(), lock})})
    CHECK(walk_call(made).max_reply <= inline_room);

  // Versions 2 and 3 even fit the smallest threshold, READDIR apart.
  for (const std::uint32_t version : {2U, 3U})
    for (const std::uint32_t number : inventor::numbers(version))
      if (const sample made = source.any(version, number); !made.sized_by_call)
        CHECK(walk_call(made).max_reply <= inline_room - 3072);
}

TEST_CASE("the bound counts the tag, which the server echoes") {
  CHECK(walk_call(compound({putfh()}, 5001)).max_reply ==
        walk_call(compound({putfh()})).max_reply + 5004);
}

TEST_CASE("at an unknown operation the walk stops, and the cap applies") {
  const sample known = compound({putfh(), write(10), read(20, 20)});
  const sample made =
      compound({putfh(), write(10), read(20, 20), unknown_operation(4), write(30), read(9, 9)});
  const walked_call call = walk_call(made);
  CHECK(call.found == known.arguments.marks);
  CHECK(call.known_until == known.arguments.xdr.size());
  CHECK(call.max_reply == cap);
  CHECK(walk_reply(made.header(), made.results.xdr) == known.results.marks);
}

TEST_CASE("an unknown arm of a union counts as an unknown operation") {
  const sample want{.arguments = stream().words({56, 0, 99})}; // WANT_DELEGATION, claim 99
  const walked_call call = walk_call(compound({want, write(30)}));
  CHECK(call.found.empty());
  CHECK(call.known_until == 12 + 8);
  CHECK(call.max_reply == cap);
}

TEST_CASE("an absurd count ends the walk where the message ends") {
  constexpr std::uint32_t huge = 0xffffffff;
  for (const stream& damage : {
           stream().words({55, huge}),                      // TEST_STATEID
           stream().words({9, huge}),                       // GETATTR
           stream().words({17, huge}),                      // NVERIFY
           stream().words({22, huge}),                      // PUTFH
           stream().words({38}).zeros(7).words({huge}),     // WRITE, whose round-up overflows
           stream().words({38}).zeros(7).words({huge - 3}), // WRITE
       }) {
    const walked_call call = walk_call(compound({write(5), {.arguments = damage}, write(8)}));
    CHECK(call.found == compound({write(5)}).arguments.marks);
    CHECK(call.known_until == all_known); // So no Read chunk is accepted past the damage.
  }

  const stream endless = stream().words({0, 2, huge}).append(write(5).arguments);
  CHECK(walk_call(sample().header(), endless.xdr).found == endless.marks);
  CHECK(walk_call(sample().header(), endless.xdr).max_reply < 100);
  CHECK(walk_reply(sample().header(), stream().words({0, 0, huge, 55, 0, huge}).xdr).empty());
}

TEST_CASE("counts that add up past 32 bits do not wrap the bound") {
  const sample readdir{.arguments = stream().words({26}).zeros(5).words({0x80000000, 0})};
  CHECK(walk_call(compound({readdir, readdir})).max_reply >= 0x7fffffff);
}

TEST_CASE("other programs place nothing, and get the cap") {
  const stream like_write = inventor(1).any(3, 7).arguments;
  for (const call_header& header :
       {call_header{1, 100227, 3, 1}, call_header{1, 100005, 3, 7},
        call_header{1, nfs_program, 5, 7}, call_header{1, nfs_program, 3, 22},
        call_header{1, nfs_program, 4, 2}}) {
    const walked_call call = walk_call(header, like_write.xdr);
    CHECK(call.found.empty());
    CHECK(call.known_until == all_known);
    CHECK(call.max_reply == cap);
    CHECK(walk_reply(header, like_write.xdr).empty());
  }

  const rpcrdma::message nothing;
  recorder visitor;
  CHECK(rpcrdma::nfs_binding({.unbounded_reply = 70000})
            ->walk_call({1, 100227, 3, 1}, rpcrdma::reader(nothing), visitor)
            .max_reply == 70000);
}

TEST_CASE("NULL procedures fit inline, and a transient program is like any other") {
  for (const std::uint32_t program : {nfs_program, 100227U, 0x40000000U})
    CHECK(walk_call({1, program, 4, 0}, {}).max_reply == 32); // As long as PROG_MISMATCH.

  const walked_call callback = walk_call({1, 0x40000000, 1, 1}, compound({write(5)}).arguments.xdr);
  CHECK(callback.max_reply == rpcrdma::nfs_options().unbounded_reply);
  CHECK(callback.found.empty());
}

TEST_CASE("under RPCSEC_GSS integrity and privacy the bound is on the whole reply") {
  const gss_service service = GENERATE(gss_service::integrity, gss_service::privacy);
  inventor source(3);
  for (std::uint32_t round = 0; round < 300; ++round) {
    const sample plain = round % 2 == 0 ? source.any_compound() : source.any(3, (round / 2) % 22);
    const walked_call call = walk_gss(plain, service);
    REQUIRE(call.found.empty());
    REQUIRE(call.max_reply >= reply_header_size + gss_wrap(plain, service).results.xdr.size());
  }
  CHECK(walk_gss(source.any(3, 7), service).max_reply < 1024); // WRITE

  const sample large = compound({sequence(), putfh(), read(1 << 20, 1 << 20)});
  CHECK(walk_gss(large, service).max_reply >=
        reply_header_size + gss_wrap(large, service).results.xdr.size());
  const std::size_t small = walk_gss(compound({putfh(), read(100, 100)}), service).max_reply;
  CHECK((service == gss_service::privacy ? small == cap : small < 1024));
}

TEST_CASE("creating an RPCSEC_GSS context has room for a token") {
  const bytes credential = gss_credential(gss_service::none, 1);
  const walked_call call = walk_call({1, nfs_program, 4, 0, {auth_flavor::gss, credential}}, {});
  CHECK(call.max_reply == reply_header_size + 16384);
}

TEST_CASE("a walk allocates nothing") {
  const auto binding = rpcrdma::nfs_binding();
  inventor source(4);
  tally visitor;
  for (int round = 0; round < 200; ++round) {
    const std::size_t at_start = allocation_count;
    const sample made = source.any_compound();
    rpcrdma::message call;
    rpcrdma::message reply;
    call.lend(made.arguments.xdr);
    reply.lend(made.results.xdr);

    const std::size_t before = allocation_count;
    binding->walk_call(made.header(), rpcrdma::reader(call), visitor);
    binding->walk_reply(made.header(), rpcrdma::reader(reply), visitor);
    const std::size_t after = allocation_count;
    REQUIRE(before > at_start); // Allocations are being counted.
    REQUIRE(after == before);
  }
  CHECK(visitor.items > 100);
}

TEST_CASE("a walk never reads a payload") {
  constexpr std::uint32_t length = 1 << 16;
  const std::shared_ptr<void> pages(
      mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      [](void* at) { munmap(at, length); });
  REQUIRE(pages.get() != MAP_FAILED);
  const auto twice = [&](const stream& operation) {
    rpcrdma::message whole;
    whole.append(stream().words({0, 0, 2}).xdr);
    for (int each = 0; each < 2; ++each) {
      whole.append(operation.xdr);
      whole.lend({static_cast<const std::byte*>(pages.get()), length});
    }
    return whole;
  };
  const rpcrdma::message call = twice(stream().words({38}).zeros(7).words({length}));
  const rpcrdma::message reply = twice(stream().words({25, 0, 1, length}));

  tally visitor;
  rpcrdma::nfs_binding()->walk_call(sample().header(), rpcrdma::reader(call), visitor);
  rpcrdma::nfs_binding()->walk_reply(sample().header(), rpcrdma::reader(reply), visitor);
  CHECK(visitor.items == 4);
}

} // namespace
} // namespace nfs_test
