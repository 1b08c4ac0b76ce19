// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/reply_cache.hpp"

#include <span>
#include <utility>

namespace nfs3 {

std::optional<reply_cache::key> reply_cache::admit(rpcrdma::request& incoming, std::uint32_t user) {
  constexpr std::size_t enough = 8192; // Two handles, a name and a symlink's text.
  rpcrdma::reader arguments = incoming.arguments();
  std::string content(std::min(arguments.remaining(), enough), '\0');
  arguments.copy(std::as_writable_bytes(std::span(content)));
  content += std::to_string(incoming.header().procedure) + ' ' + std::to_string(user);
  key which{incoming.header().xid, std::hash<std::string>()(content),
            incoming.connection().info().peer.host()};

  std::unique_lock held(mutex_);
  const auto oldest = clock::now() - lifetime;
  while (answered_.size() > capacity || (!answered_.empty() && answered_.front().first < oldest)) {
    entries_.erase(answered_.front().second);
    answered_.pop_front();
  }
  const auto [found, is_new] = entries_.try_emplace(which);
  if (is_new)
    return which;
  if (found->second.answer.empty()) {
    found->second.repeats.push_back(std::move(incoming));
    return std::nullopt;
  }
  rpcrdma::message answer;
  answer.append(found->second.answer);
  held.unlock();
  incoming.reply(std::move(answer));
  return std::nullopt;
}

void reply_cache::complete(const key& which, const rpcrdma::message& answer, bool keep) {
  std::unique_lock held(mutex_);
  const auto found = entries_.find(which);
  std::vector<rpcrdma::request> repeats = std::exchange(found->second.repeats, {});
  if (keep) {
    found->second.answer.resize(answer.size());
    answer.copy_to(0, found->second.answer);
    answered_.emplace_back(clock::now(), found);
  } else {
    entries_.erase(found);
  }
  held.unlock();
  for (rpcrdma::request& repeat : repeats)
    repeat.reply(answer);
}

} // namespace nfs3
