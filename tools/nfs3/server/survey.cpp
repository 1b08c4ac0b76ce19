// SPDX-License-Identifier: BSD-3-Clause

// The upkeep of export_tree's index, on a thread that keeps the server's own identity.
//
// A survey reads the whole tree. One is due when a call needs a file that the index lacks after a
// start, or that has moved or gone behind the server's back. A handle that the index lacks after a
// survey is stale at once, so invented handles cause one survey in all.
//
// The index forgets the files that a survey did not find. It also checks all its hints each time it
// has doubled, so that files which are deleted locally and never asked for do not pile up.

#include "nfs3/server/export_tree.hpp"
#include "nfs3/server/workers.hpp"

#include <fcntl.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <utility>

namespace nfs3 {
namespace {

/// For this long after a survey began, a call waits for it. Later ones are told to come back.
constexpr std::chrono::seconds survey_patience{2};
/// A call that waits looks this often whether the survey has come to its file.
constexpr std::chrono::milliseconds look_again{10};
/// Each call that waits holds a thread, and most threads are left for the others.
constexpr std::size_t max_awaiting = workers::max_threads / 8;
constexpr std::uint64_t whenever_seen = std::numeric_limits<std::uint64_t>::max();

/// A local program can move a file from a directory that the survey has yet to read, into one that
/// it has read. So it goes round again, through the directories that have changed since.
constexpr unsigned max_rounds = 4;

std::chrono::nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Returns false if `step` failed for a cause that will pass, such as a lack of descriptors.
template <class Step> bool is_conclusive(Step step) {
  try {
    step();
    return true;
  } catch (const failure& failed) {
    return failed.status != NFS3ERR_JUKEBOX;
  } catch (const std::exception&) {
    return false;
  }
}

} // namespace

/// Returns false if no survey could find the file. `wanted` is 0 at first, and keeps one call from
/// waiting for more than the first survey that begins after it.
bool export_tree::await_survey(file_id missing, std::uint64_t& wanted) {
  index_lock held(index_mutex_);
  if (wanted == 0)
    wanted = surveys_begun_ + 1;
  if (surveys_ended_ >= wanted) {
    require(is_complete_, NFS3ERR_JUKEBOX);
    return false;
  }
  const auto known = index_.find(missing);
  const bool has_moved = known != index_.end() && known->second.survey >= surveys_ended_;
  if (is_complete_ && !has_moved)
    return false;

  if (!is_surveying()) {
    to_survey_ = {{root_id_}};
    ++surveys_begun_;
    survey_began_ = std::chrono::steady_clock::now();
    work_is_due_.notify_one();
  }
  require(awaiting_survey_ < max_awaiting &&
              std::chrono::steady_clock::now() < survey_began_ + survey_patience,
          NFS3ERR_JUKEBOX);
  ++awaiting_survey_;
  survey_ended_.wait_for(held, look_again);
  --awaiting_survey_;
  return true;
}

void export_tree::maintain_index(const std::stop_token& stop) {
  const auto is_due = [this] { return is_surveying() || index_.size() >= size_to_check_; };
  for (index_lock held(index_mutex_);
       work_is_due_.wait(held, stop, is_due) && !stop.stop_requested();) {
    if (is_surveying()) {
      survey_tree(held, stop);
      forget_missing(held, stop, surveys_ended_);
    } else {
      forget_missing(held, stop, whenever_seen);
    }
    size_to_check_ = std::max(least_size_to_check, 2 * index_.size());
  }
}

void export_tree::survey_tree(index_lock& held, const std::stop_token& stop) {
  bool listed_any = true;
  for (unsigned round = 0; round < max_rounds && std::exchange(listed_any, false); ++round) {
    // NOLINTNEXTLINE(modernize-loop-convert): `remember` adds the directories that are found.
    for (std::size_t next = 0; next < to_survey_.size() && !stop.stop_requested(); ++next) {
      survey_item& item = to_survey_[next]; // A deque that grows leaves it where it is.
      const std::chrono::nanoseconds before = item.listed;
      held.unlock();
      survey_directory(item, stop);
      held.lock();
      listed_any = listed_any || item.listed != before;
    }
  }
  is_complete_ = std::ranges::all_of(to_survey_, &survey_item::is_conclusive);
  to_survey_.clear();
  surveys_ended_ = surveys_begun_;
  survey_ended_.notify_all();
}

/// Reads the directory, unless it has not changed since it was last read.
void export_tree::survey_directory(survey_item& item, const std::stop_token& stop) {
  bool saw_each = true;
  const bool listed = is_conclusive([&] {
    const std::optional<object> directory = follow_hints(item.directory);
    if (!directory ||
        (item.is_conclusive && since_epoch(directory->status().st_ctim) < item.listed))
      return;
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
    item.listed = since_epoch(now);
    const auto visit = [&](const std::string& name, std::uint64_t, std::uint64_t) {
      if (name != "." && name != ".." &&
          !is_conclusive([&] { (void)child(*directory, name, rights::of_server); }))
        saw_each = false;
      return !stop.stop_requested();
    };
    list_directory(directory->open(O_RDONLY, rights::of_server).get(), visit);
  });
  item.is_conclusive = listed && saw_each;
}

/// Follows the hints of the files that were last seen before that survey, and drops those that
/// fail.
void export_tree::forget_missing(index_lock& held, const std::stop_token& stop,
                                 std::uint64_t unseen_since) {
  // Calls need the index too. Without a pause, this thread would have the mutex again before one
  // of them had woken.
  constexpr unsigned longest_run = 2048;
  constexpr std::chrono::microseconds pause{100};
  const auto gives_way = [&] {
    return stop.stop_requested() || (unseen_since == whenever_seen && is_surveying());
  };
  unsigned run = 0;
  for (auto at = index_.begin(); at != index_.end() && !gives_way();) {
    const file_id id = at->first;
    const bool is_doubtful = at->second.survey < unseen_since;
    if (!is_doubtful && ++run % longest_run != 0) {
      ++at;
      continue;
    }
    held.unlock();
    bool is_missing = false;
    if (is_doubtful)
      is_conclusive([&] { is_missing = !follow_hints(id); });
    else
      std::this_thread::sleep_for(pause);
    held.lock();

    at = index_.find(id);
    if (is_missing && at != index_.end() && at->second.survey < unseen_since && !gives_way()) {
      // Unless a survey has just missed it, it may only have moved.
      is_complete_ = is_complete_ && at->second.survey < surveys_ended_;
      index_.erase(at);
    }
    at = index_.upper_bound(id);
  }
}

} // namespace nfs3
