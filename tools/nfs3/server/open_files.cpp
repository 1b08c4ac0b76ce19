// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/open_files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace nfs3 {
namespace {

constexpr std::size_t max_in_a_table = 256;
/// After this long a file that was opened for READ is closed, so that the space of one which has
/// been deleted comes back.
constexpr std::chrono::milliseconds closing_interval{250};
constexpr std::chrono::minutes longest_kept_unused{5};

open_files::shared share(rpcrdma::posix::descriptor opened) {
  return std::make_shared<const rpcrdma::posix::descriptor>(std::move(opened));
}

} // namespace

open_files::open_files()
    : closer_([this](const std::stop_token& stop) { close_regularly(stop); }) {}

open_files::shared open_files::for_reading(const object& file) {
  for (table* among : {&being_read_, &kept_})
    if (shared found = find(*among, file))
      return found;
  shared opened = share(file.open(O_RDONLY, rights::of_server));
  // Overlayfs can turn the names of one file into different files.
  if (file.status().st_nlink == 1)
    add(being_read_, file, opened);
  return opened;
}

open_files::shared open_files::for_writing(const object& file) {
  const shared found = find(kept_, file);
  return found ? found : share(file.open(O_WRONLY, rights::of_server));
}

bool open_files::is_locked_out(const object& file, mode_t mode) noexcept {
  constexpr mode_t needed = S_IRUSR | S_IWUSR;
  return file.is(S_IFREG) && (mode & needed) != needed && !server_overrides_mode(file.status());
}

void open_files::keep(const object& file, rpcrdma::posix::descriptor opened) {
  add(kept_, file, share(std::move(opened)));
}

open_files::shared open_files::find(table& among, const object& file) {
  const std::scoped_lock held(mutex_);
  const auto found = among.find(file_locks::key_of(file));
  if (found == among.end())
    return nullptr;
  found->second.used = clock::now();
  return found->second.opened;
}

// Closing a deleted file can take long. So only `close_regularly` lets go of one, and not under the
// mutex.
void open_files::add(table& among, const object& file, shared opened) {
  const std::scoped_lock held(mutex_);
  if (being_read_.empty() && kept_.empty())
    filled_.notify_one();
  if (&among == &kept_ || among.size() < max_in_a_table)
    among.try_emplace(file_locks::key_of(file), entry{std::move(opened), clock::now()});
}

void open_files::close_regularly(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    table closing;
    std::unique_lock held(mutex_);
    filled_.wait(held, stop, [this] { return !being_read_.empty() || !kept_.empty(); });
    filled_.wait_for(held, stop, closing_interval, [] { return false; });
    closing.swap(being_read_);
    std::vector<std::pair<file_locks::key, entry>> kept(kept_.begin(), kept_.end());
    held.unlock();

    std::ranges::sort(kept, std::greater(), [](const auto& each) { return each.second.used; });
    std::size_t staying = 0;
    for (const auto& [key, each] : kept) {
      struct stat now{};
      if (::fstat(each.opened->get(), &now) == 0 && now.st_nlink != 0 &&
          clock::now() - each.used < longest_kept_unused && ++staying <= max_in_a_table)
        continue;
      const std::scoped_lock again(mutex_);
      kept_.erase(key);
    }
  }
}

} // namespace nfs3
