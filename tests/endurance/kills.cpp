// SPDX-License-Identifier: BSD-3-Clause
// SIGKILL and restart of nfs3_server under load.

#include "nfs3/harness.hpp"
#include "traffic.hpp"

#include <deque>
#include <fstream>
#include <iostream>
#include <mutex>
#include <set>

namespace nfs3::test {
namespace {

/// Appends to a file of its own. No byte is written by two calls, so none can repair another's.
class appender {
public:
  struct write {
    offset3 offset;
    std::string_view bytes;
  };
  struct record {
    std::vector<write> acknowledged;
    std::set<std::string> verifiers; ///< One for each server that has answered.
    std::vector<rpcrdma::error> failures;
  };

  appender(rpcrdma::engine& driver, mounted& folder, const std::string& name, bool may_repeat)
      : path(folder.path(name)), repeatable(may_repeat), file_(folder.make(name, "", 0666)),
        client_(std::in_place, driver, folder.address, patient()) {
    for (int depth = 0; depth < 4; ++depth)
      append();
  }
  appender(const appender&) = delete;
  appender& operator=(const appender&) = delete;
  ~appender() { closing_ = true; }

  /// Any thread.
  template <class Look> auto inspect(Look look) {
    const std::scoped_lock held(mutex_);
    return look(record_);
  }

  const std::string path;
  const bool repeatable;

private:
  static rpcrdma::client_options patient() {
    return {.transport = {.binding = rpcrdma::nfs_binding()},
            .reconnect_attempts = 10'000,
            .reconnect_delay = std::chrono::milliseconds(5),
            .max_reconnect_delay = std::chrono::milliseconds(80)};
  }

  void append() {
    static const std::string source = noise(140'000);
    constexpr std::array<std::size_t, 4> sizes{101, 4096, 20'002, 70'000};
    const write next{end_, std::string_view(source).substr(end_ % 65'521, sizes.at(++calls_ % 4))};
    end_ += next.bytes.size();
    const auto count = static_cast<count3>(next.bytes.size());
    const std::span<const char> data(next.bytes);
    rpcrdma::message call = client_->start_call(NFS_PROGRAM, NFS_V3, NFSPROC3_WRITE);
    encode(call, xdr_WRITE3args,
           {fh(file_),
            next.offset,
            count,
            calls_ % 15 == 0 ? FILE_SYNC : UNSTABLE,
            {count, text(data.data())}});
    client_->call(std::move(call), {.repeatable = repeatable},
                  [this, next](const rpcrdma::error& failure, const rpcrdma::reply& answer) {
                    if (closing_)
                      return;
                    note(next, failure, answer);
                    append();
                  });
  }

  void note(const write& sent, const rpcrdma::error& failure, const rpcrdma::reply& answer) {
    const std::scoped_lock held(mutex_);
    if (failure)
      return record_.failures.push_back(failure);
    WRITE3res results{};
    const WRITE3resok& done = results.WRITE3res_u.resok;
    if (!decoder(answer.results()).decode(xdr_WRITE3res, results) || results.status != NFS3_OK ||
        done.count != sent.bytes.size()) {
      record_.failures.emplace_back(rpcrdma::errc::bad_reply,
                                    "WRITE failed with " + std::to_string(results.status));
      return;
    }
    record_.acknowledged.push_back(sent);
    record_.verifiers.emplace(static_cast<const char*>(done.verf), sizeof done.verf);
  }

  file_handle file_;
  offset3 end_ = 0;
  std::size_t calls_ = 0;
  bool closing_ = false;
  std::mutex mutex_;
  record record_;
  std::optional<rpcrdma::client> client_;
};

/// Waits until `servers` servers have acknowledged its writes.
bool is_served(appender& writer, std::size_t servers) {
  const auto limit = std::chrono::steady_clock::now() + default_limit;
  while (writer.inspect([&](const auto& so_far) { return so_far.verifiers.size() < servers; })) {
    if (std::chrono::steady_clock::now() > limit)
      return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

std::size_t count_damaged(const std::string& path, std::span<const appender::write> writes) {
  std::ifstream file(path, std::ios::binary);
  std::string found;
  return static_cast<std::size_t>(std::ranges::count_if(writes, [&](const auto& each) {
    found.resize(each.bytes.size());
    file.seekg(static_cast<std::streamoff>(each.offset));
    return !file.read(found.data(), std::ssize(found)) || found != each.bytes;
  }));
}

} // namespace

TEST_CASE("nfs3_server is killed under load, starts again, and has lost no write", "[kills]") {
  const rpcrdma::url address = GENERATE(from_range(urls_under_test()));
  const unsigned rounds = number_from_environment("RPCRDMA_TEST_KILLS", 5);
  INFO(address.to_string());
  mounted folder;
  folder.address = address.to_string();
  folder.server_flags.insert(folder.server_flags.end(), {"--allow", address.host});
  folder.restart();
  folder.connect_to(folder.address);
  const std::string first_address = folder.address;

  rpcrdma::context memory;
  rpcrdma::engine driver(memory);
  std::deque<appender> writers;
  for (const std::string name : {"once", "first", "second"})
    writers.emplace_back(driver, folder, name, name != "once");
  {
    const engine_thread load(driver);
    std::minstd_rand chance(rounds);
    for (unsigned round = 0;; ++round) {
      CAPTURE(round);
      for (appender& writer : writers)
        REQUIRE(is_served(writer, round + 1));
      std::this_thread::sleep_for(std::chrono::microseconds(chance() % 3000));
      REQUIRE(folder.server->stop(SIGKILL).status == 128 + SIGKILL);
      if (round == rounds)
        break;
      folder.start(); // One try, with no pause.
      REQUIRE(folder.address == first_address);
    }
  }

  std::size_t acknowledged = 0;
  for (appender& writer : writers) {
    const auto all = writer.inspect([](const auto& so_far) { return so_far; });
    CHECK(count_damaged(writer.path, all.acknowledged) == 0);
    acknowledged += all.acknowledged.size();
    CHECK(all.failures.empty() == writer.repeatable);
    for (const rpcrdma::error& failure : all.failures) {
      INFO(failure.detail());
      REQUIRE(failure.code() == rpcrdma::errc::connection_lost);
      REQUIRE(failure.may_have_run());
    }
  }
  CHECK(memory.count("calls_repeated") > 0);
  std::cout << first_address << ": " << rounds << " restarts, " << acknowledged
            << " writes acknowledged, " << memory.count("calls_repeated") << " repeated\n";
}

} // namespace nfs3::test
