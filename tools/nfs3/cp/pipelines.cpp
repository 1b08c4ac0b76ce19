// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/cp/pipelines.hpp"

#include "common/console.hpp"
#include "common/nfs/transfers.hpp"
#include "nfs3/cp/copy.hpp"

namespace nfs3 {
namespace {

class read_pipeline {
public:
  read_pipeline(session& server, const file_handle& file, offset3 begin, offset3 end,
                const piece_taker& take)
      : server_(server), file_(file), next_(begin), end_(end), take_(take) {}

  void read_next(const rpcrdma::buffer& room) {
    const auto count = static_cast<count3>(std::min<size3>(room.size(), end_ - next_));
    if (count != 0)
      read(room, std::exchange(next_, next_ + count), count);
  }

private:
  void read(const rpcrdma::buffer& room, offset3 offset, count3 count) {
    server_.start(
        NFSPROC3_READ, [=, this](rpcrdma::message& out) { append_read(out, file_, offset, count); },
        [=, this, &room](decoder& results) {
          const count3 got = gather(results, room, offset, count);
          take_(room.slice(0, got), offset, [=, this, &room] {
            if (got < count)
              read(room, offset + got, count - got);
            else
              read_next(room);
          });
        },
        room.slice(0, count));
  }

  /// Leaves the reply's data in `room`, and returns its length.
  count3 gather(decoder& results, const rpcrdma::buffer& room, offset3 offset, count3 asked) {
    const auto [count, at_end] = take_read(server_, results, room.bytes().first(asked));
    if (at_end && offset + count < end_)
      throw source_changed(server_.name());
    server_.expect(count != 0);
    return count;
  }

  session& server_;
  const file_handle& file_;
  offset3 next_;
  offset3 end_;
  const piece_taker& take_;
};

} // namespace

void read_range(session& server, const file_handle& file, offset3 begin, offset3 end,
                const std::vector<rpcrdma::buffer>& buffers, const piece_taker& take) {
  read_pipeline pipeline(server, file, begin, end, take);
  for (const rpcrdma::buffer& room : buffers)
    pipeline.read_next(room);
  server.wait();
}

void write_pass::write(const rpcrdma::buffer& data, offset3 offset, const piece_done& done) {
  server_.start(
      NFSPROC3_WRITE,
      [=, this](rpcrdma::message& out) { append_write(out, target_, offset, stable_, data); },
      [=, this](decoder& results) {
        const count3 taken = acknowledge(results, data.size());
        if (taken < data.size())
          write(data.slice(taken, data.size() - taken), offset + taken, done);
        else
          done();
      });
}

void write_pass::until_stable(session& server, const file_handle& target, stable_how stable,
                              const std::function<void(write_pass&)>& send) {
  constexpr int max_passes = 5;
  for (int count = 1;; ++count) {
    write_pass pass(server, target, stable);
    send(pass);
    if (pass.verifier_ && !pass.lost_)
      pass.compare_verifier(commit(server, target));
    if (!pass.lost_)
      return;
    if (count == max_passes)
      throw std::runtime_error(server.name() + ": the server keeps losing written data");
    rpcrdma::cli::say("the server may have lost written data, as in a restart: sending it again");
  }
}

count3 write_pass::acknowledge(decoder& results, std::size_t sent) {
  const auto [count, committed, verifier] = take_write(server_, results, sent, stable_);
  if (committed != FILE_SYNC)
    compare_verifier(verifier);
  return count;
}

void write_pass::compare_verifier(std::uint64_t verifier) {
  lost_ = lost_ || verifier_.value_or(verifier) != verifier;
  verifier_ = verifier;
}

} // namespace nfs3
