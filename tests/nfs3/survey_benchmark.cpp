// SPDX-License-Identifier: BSD-3-Clause
// A benchmark, which no test run includes: `test_nfs3 '[benchmark]'`.

#include "harness.hpp"

#include <fmt/format.h>

#include <future>

namespace nfs3::test {
namespace {

using clock = std::chrono::steady_clock;
using milliseconds = std::chrono::duration<double, std::milli>;

/// Makes calls of five kinds on one file for as long as `goes_on`, and prints their times.
template <class Condition>
void time_calls(const char* label, nfs_client& client, const file_handle& file, Condition goes_on) {
  std::vector<double> times;
  const auto timed = [&](auto make_call) {
    const clock::time_point start = clock::now();
    REQUIRE(make_call()->status == NFS3_OK);
    times.push_back(milliseconds(clock::now() - start).count());
  };
  const clock::time_point start = clock::now();
  while (goes_on()) {
    timed([&] { return client.NFS(GETATTR, fh(file)); });
    timed([&] { return client.NFS(LOOKUP, in(client.root, "busy")); });
    timed([&] { return client.write(file, "content"); });
    timed([&] { return client.NFS(READ, fh(file), 0, 4096); });
    timed([&] { return client.NFS(READDIRPLUS, fh(client.root), 0, {}, 1024, 4096); });
  }
  std::ranges::sort(times);
  fmt::print("{}: {} calls in {:.0f} ms, median {:.2f} ms, slowest {:.1f} ms\n", label,
             times.size(), milliseconds(clock::now() - start).count(), times.at(times.size() / 2),
             times.back());
}

} // namespace

TEST_CASE_METHOD(mounted, "other calls while 500,000 files are searched", "[.benchmark]") {
  // This connects the client first: making the files can take longer than its connect_timeout.
  const file_handle busy = make("busy", "");
  for (int outer = 0; outer < 500; ++outer) {
    fs::create_directory(path(std::to_string(outer)));
    for (int inner = 0; inner < 1000; ++inner)
      write_file(path(fmt::format("{}/{}", outer, inner)), "");
  }
  ::sync();
  nfs_client other(address, root);
  const clock::time_point end = clock::now() + std::chrono::seconds(3);
  time_calls("no search", other, busy, [&] { return clock::now() < end; });

  for (const char* label : {"first search", "second search", "third search"}) {
    const file_handle deleted = make("deleted", "");
    fs::remove(path("deleted"));
    std::future<void> search = std::async(std::launch::async, [&] {
      // Catch2's assertions are for one thread, so this client reads the status itself.
      for (std::uint32_t status = NFS3ERR_JUKEBOX; status == NFS3ERR_JUKEBOX; ::usleep(10'000)) {
        rpcrdma::message request = start_call(NFSPROC3_GETATTR);
        encode(request, xdr_nfs_fh3, fh(deleted));
        const auto [failed, answer] = try_exchange(std::move(request));
        status = failed ? 0 : answer.results().u32();
      }
    });
    time_calls(label, other, busy,
               [&] { return search.wait_for(milliseconds(0)) != std::future_status::ready; });
    CHECK(probe(deleted) == NFS3ERR_STALE);
  }
  CHECK(server->stop().counter("files_indexed") > 500'000);
}

} // namespace nfs3::test
