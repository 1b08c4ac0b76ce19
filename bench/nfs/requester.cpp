// SPDX-License-Identifier: BSD-3-Clause
// Between rounds a file holds the plain content. Each checked WRITE gives its block a new mask, so
// a lost one shows. After the round those blocks are read back, and then made plain again.

#include "nfs/requester.hpp"

#include "nfs/content.hpp"

#include <fmt/format.h>

#include <unordered_map>

namespace rpcrdma::bench {
namespace {

class nfs_requester final : public requester {
public:
  nfs_requester(context& owner, nfs_target& target, bool spins, lane& work)
      : target_(target), lane_(work), load_(work.load),
        file_(has_payload(load_.op) ? &target.files.at(work.number) : nullptr),
        tracks_blocks_(load_.check && load_.writes()),
        engine_(owner, {.spin = spins ? engine_options::always : std::chrono::microseconds(0)}) {
    for (slot& each : work.slots) {
      nfs_job& job = jobs_.emplace_back();
      job.stable = load_.stable ? FILE_SYNC : UNSTABLE;
      job.on_done = [this, &each] { complete(each); };
      if (each.payload.empty())
        continue;
      // Slots that share their memory share its registration.
      const bool is_shared = jobs_.size() > 1 && each.payload.data() == jobs_.front().data.data();
      job.data = is_shared ? jobs_.front().data : owner.register_region(each.payload);
      if (!is_shared) // A server that compresses gains nothing on this.
        write_content(each.payload, jobs_.size() * load_.size);
    }
    const file_use use = load_.writes() ? file_use::writing : file_use::reading;
    while (links_.size() < load_.connections) {
      nfs3::throw_if_interrupted();
      nfs_connection& link = *links_.emplace_back(connect_nfs(engine_, target.server, load_.depth));
      if (file_ != nullptr)
        link.open(file_->handle, use);
      else
        link.open(target.found.handle, file_use::attributes);
    }
  }

  /// One connection's end drives the engine, which must then start nothing on another.
  ~nfs_requester() override {
    for (const auto& link : links_)
      link->stop();
  }

  void issue(slot& next) override {
    nfs_job& job = job_of(next);
    job.op = load_.op;
    if (job.op == operation::mixed)
      job.op = file_->random() % 100 < load_.read_share ? operation::read : operation::write;
    if (file_ != nullptr) {
      job.offset = next_offset();
      if (load_.check)
        prepare_checked(job);
    }
    links_[next.connection]->start(job);
  }

  void progress(std::chrono::nanoseconds limit) override {
    nfs3::throw_if_interrupted();
    engine_.run_once(std::min<std::chrono::nanoseconds>(limit, interruption_check));
  }

  void end_round() override {
    for (const auto& link : links_)
      link->commit();
    std::erase_if(blocks_, [](const auto& each) { return each.second.mask == std::byte{}; });
    if (blocks_.empty())
      return;
    for_written_blocks(operation::read);
    for_written_blocks(operation::write);
    links_.front()->commit();
  }

  [[nodiscard]] std::string describe() const override { return links_.front()->describe(); }
  [[nodiscard]] std::string device() const override { return links_.front()->device(); }

private:
  struct block {
    std::byte mask{};
    bool busy = false; ///< Two calls at once would leave its content in doubt.
  };

  nfs_job& job_of(const slot& each) {
    return jobs_[static_cast<std::size_t>(&each - lane_.slots.data())];
  }

  std::uint64_t next_offset() {
    const std::uint64_t count = file_->size / load_.size;
    std::uint64_t index = (load_.random ? file_->random() : file_->position / load_.size) % count;
    while (tracks_blocks_ && std::exchange(blocks_[index * load_.size].busy, true))
      index = (index + 1) % count;
    file_->position = (index + 1) * load_.size;
    return index * load_.size;
  }

  [[nodiscard]] std::byte mask_at(std::uint64_t offset) const {
    return tracks_blocks_ ? blocks_.at(offset).mask : std::byte{};
  }

  void prepare_checked(const nfs_job& job) {
    if (job.op == operation::read)
      return poison(job);
    std::byte& mask = blocks_.at(job.offset).mask;
    mask = static_cast<std::byte>((std::to_integer<unsigned>(mask) % 255) + 1);
    write_content(job.data.bytes(), job.offset + file_->shift, mask);
  }

  /// Makes every byte wrong, so that one which the server does not deliver shows.
  void poison(const nfs_job& job) const {
    write_content(job.data.bytes(), job.offset + file_->shift, ~mask_at(job.offset));
  }

  void verify(const nfs_job& job) const {
    const std::byte mask = mask_at(job.offset);
    if (const auto wrong = find_wrong_byte(job.data.bytes(), job.offset + file_->shift, mask))
      throw std::runtime_error(fmt::format(
          "{}: --check found a wrong byte at offset {} of the file: a READ of {} bytes at {} did "
          "not return what was written",
          target_.server.address.to_string(), job.offset + *wrong, job.data.size(), job.offset));
  }

  void complete(slot& done) {
    const nfs_job& job = job_of(done);
    if (load_.check && job.op == operation::read)
      verify(job);
    if (tracks_blocks_)
      blocks_.at(job.offset).busy = false;
    lane_.complete(done);
  }

  /// Reads them back, or makes them plain again.
  void for_written_blocks(operation op) {
    std::vector<buffer> rooms;
    for (const slot& each : lane_.slots_of(0))
      rooms.push_back(job_of(each).data);
    auto next = blocks_.begin();
    links_.front()->run_jobs(
        rooms,
        [&](nfs_job& job) {
          if (next == blocks_.end())
            return false;
          job.op = op;
          job.offset = (next++)->first;
          if (op == operation::read)
            poison(job);
          else
            write_content(job.data.bytes(), job.offset + file_->shift);
          return true;
        },
        [this](const nfs_job& job) {
          if (job.op == operation::read)
            verify(job);
        });
  }

  nfs_target& target_;
  lane& lane_;
  workload load_;
  lane_file* file_; ///< Null if the calls have no payload.
  bool tracks_blocks_;
  std::unordered_map<std::uint64_t, block> blocks_; ///< Those that have been used, by offset.
  std::vector<nfs_job> jobs_;                       ///< One for each slot.
  engine engine_;
  std::vector<std::unique_ptr<nfs_connection>> links_;
};

} // namespace

requester_factory nfs_requesters(context& owner, nfs_target& target, bool spins) {
  return [&owner, &target, spins](lane& work) {
    return std::make_unique<nfs_requester>(owner, target, spins, work);
  };
}

} // namespace rpcrdma::bench
