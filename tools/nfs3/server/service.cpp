// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/service.hpp"

#include <fcntl.h>

#include <random>

namespace nfs3 {
namespace {

using rpcrdma::wire::accept_status;

/// What the results of a failure say about a file.
enum class report : std::uint8_t { nothing, attributes, changes };
enum class repeat : std::uint8_t { harmless, from_cache };

struct procedure {
  void (*run)(call&);
  repeat when_repeated;
  report first;
  report second = report::nothing;

  [[nodiscard]] constexpr bool changes_files() const noexcept {
    return first == report::changes || second == report::changes;
  }
};

template <class Arguments> void decode_and_serve(call& c, xdr_routine<Arguments> routine) {
  decoded<Arguments> arguments(routine);
  if (!c.arguments.decode(arguments))
    throw garbage();
  serve(c, *arguments);
}
template <auto Routine> void run(call& c) { decode_and_serve(c, Routine); }

/// By number.
constexpr std::array<procedure, NFSPROC3_COMMIT + 1> procedures{{
    {nullptr, repeat::harmless, report::nothing}, // NULL needs no user, and `handle` answers it.
    {run<xdr_GETATTR3args>, repeat::harmless, report::nothing},
    {run<xdr_SETATTR3args>, repeat::from_cache, report::changes},
    {run<xdr_LOOKUP3args>, repeat::harmless, report::attributes},
    {run<xdr_ACCESS3args>, repeat::harmless, report::attributes},
    {run<xdr_READLINK3args>, repeat::harmless, report::attributes},
    {run<xdr_READ3args>, repeat::harmless, report::attributes},
    {run<xdr_write_head>, repeat::harmless, report::changes},
    {run<xdr_CREATE3args>, repeat::from_cache, report::changes},
    {run<xdr_MKDIR3args>, repeat::from_cache, report::changes},
    {run<xdr_SYMLINK3args>, repeat::from_cache, report::changes},
    {run<xdr_MKNOD3args>, repeat::from_cache, report::changes},
    {run<xdr_REMOVE3args>, repeat::from_cache, report::changes},
    {run<xdr_RMDIR3args>, repeat::from_cache, report::changes},
    {run<xdr_RENAME3args>, repeat::from_cache, report::changes, report::changes},
    {run<xdr_LINK3args>, repeat::from_cache, report::attributes, report::changes},
    {run<xdr_READDIR3args>, repeat::harmless, report::attributes},
    {run<xdr_READDIRPLUS3args>, repeat::harmless, report::attributes},
    {run<xdr_FSSTAT3args>, repeat::harmless, report::attributes},
    {run<xdr_FSINFO3args>, repeat::harmless, report::attributes},
    {run<xdr_PATHCONF3args>, repeat::harmless, report::attributes},
    {run<xdr_COMMIT3args>, repeat::harmless, report::changes},
}};

/// The RPC header for a call that cannot run.
std::optional<rpcrdma::wire::reply_header> reason_to_refuse(const rpcrdma::wire::call_header& asked,
                                                            bool has_identity) {
  rpcrdma::wire::reply_header answer{.xid = asked.xid, .low = NFS_V3, .high = NFS_V3};
  if (!has_identity) {
    answer.denied = rpcrdma::wire::reject_status::auth_error;
    answer.auth_status = AUTH_BADCRED;
  } else if (asked.program != NFS_PROGRAM) {
    answer.accepted = accept_status::program_unavailable;
  } else if (asked.version != NFS_V3) {
    answer.accepted = accept_status::program_mismatch;
  } else if (asked.procedure >= procedures.size()) {
    answer.accepted = accept_status::procedure_unavailable;
  }
  return answer.succeeded() ? std::nullopt : std::optional(answer);
}

nfsstat3 attempt(const procedure& asked, call& c) {
  try {
    require(!asked.changes_files() || !c.server->rules.read_only, NFS3ERR_ROFS);
    asked.run(c);
    return NFS3_OK;
  } catch (const garbage&) {
    c.reply = c.request.start_reply(accept_status::garbage_arguments);
    return NFS3_OK;
  } catch (const failure& failed) {
    return failed.status;
  } catch (const std::exception&) {
    return NFS3ERR_JUKEBOX; // No memory just now.
  }
}

/// Gives the attributes as they are now for both before and after. A client that holds older ones
/// then drops its cache, whoever made the change.
void append_report(rpcrdma::message& reply, report kind, std::optional<object>& file) {
  wcc_data data{};
  try {
    if (file) {
      file->refresh();
      data = file->changes();
    }
  } catch (const failure&) { // NOLINT(bugprone-empty-catch): attributes are optional.
  }
  if (kind == report::attributes)
    encode(reply, xdr_post_op_attr, data.after);
  else if (kind == report::changes)
    encode(reply, xdr_wcc_data, data);
}

std::uint64_t fresh_verifier() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

/// Makes a file's attributes and content stable. Returns the result of the system call.
int sync_file(server_state& server, const object& file) {
  if (file.is(S_IFDIR))
    return ::fsync(file.open(O_RDONLY, rights::of_server).get());
  if (!file.is(S_IFREG)) // Other types cannot be opened, so there is nothing smaller to sync.
    return ::syncfs(server.tree.root().open(O_RDONLY, rights::of_server).get());
  const rpcrdma::posix::descriptor readable = reopen(file.fd(), O_RDONLY, rights::of_server);
  return ::fsync(readable ? readable.get() : server.files.for_writing(file)->get());
}

} // namespace

service::service(export_tree& tree, const export_rules& rules, std::uint32_t max_transfer)
    : state_{tree, rules, max_transfer, fresh_verifier()},
      workers_([this](rpcrdma::request incoming) { run_call(std::move(incoming)); }) {}

void service::welcome(const rpcrdma::connection& made, rpcrdma::scheme transport) const {
  made.set_user_data(
      std::make_shared<peer>(state_.rules, transport, made.info().peer, made.info().local));
}

void service::handle(rpcrdma::request incoming) {
  const rpcrdma::wire::call_header& header = incoming.header();
  if (const auto refused =
          reason_to_refuse(header, identity::claimed_by(header.credential).has_value()))
    incoming.reply(rpcrdma::message(*refused));
  else if (header.procedure == NFSPROC3_NULL)
    incoming.reply(incoming.start_reply());
  else
    workers_.post(std::move(incoming));
}

void service::run_call(rpcrdma::request incoming) {
  const rpcrdma::wire::call_header& header = incoming.header();
  const procedure& asked = procedures[header.procedure];
  const decoder arguments(incoming.arguments());
  call c{&state_, std::move(incoming), {}, arguments};
  try {
    const auto from = std::static_pointer_cast<peer>(c.request.connection().user_data());
    from->require_reserved_port();
    const std::optional<identity> caller = from->act_for(*identity::claimed_by(header.credential));
    if (!caller) {
      c.request.reply(rpcrdma::message(
          rpcrdma::wire::reply_header{.xid = header.xid,
                                      .denied = rpcrdma::wire::reject_status::auth_error,
                                      .auth_status = AUTH_TOOWEAK}));
      return;
    }
    c.caller = *caller;
  } catch (const failure& failed) {
    finish(c, failed.status, std::nullopt);
    return;
  }

  std::optional<reply_cache::key> cached_as;
  if (asked.when_repeated == repeat::from_cache) {
    cached_as = replies_.admit(c.request, c.caller.uid);
    if (!cached_as)
      return;
  }
  const std::uint64_t verifier = state_.write_verifier;
  nfsstat3 status = attempt(asked, c);
  if (status == NFS3_OK && c.must_sync && !state_.tree.volume().is_in_memory()) {
    status = sync_files(c);
    // Another call may have met the error of our data, which the kernel reports only once.
    if (status == NFS3_OK && !cached_as && state_.write_verifier != verifier)
      status = NFS3ERR_JUKEBOX;
  }
  finish(c, status, cached_as);
}

nfsstat3 service::sync_files(const call& c) {
  const std::uint32_t asked = c.request.header().procedure;
  for (const std::optional<object>* file : {&c.second, &c.first}) {
    // Syncing its directory makes the creation of any other type of file stable.
    if (!*file || !((*file)->is(S_IFREG) || (*file)->is(S_IFDIR) || asked == NFSPROC3_SETATTR))
      continue;
    try {
      const file_locks::guard alone(syncing_, **file);
      if (sync_file(state_, **file) != 0 && errno != EINVAL) {
        ++state_.write_verifier;
        return status_of(errno);
      }
    } catch (const failure& unopened) {
      // Only fsync can vouch for data, and a call that writes it can be repeated.
      if (asked == NFSPROC3_WRITE || asked == NFSPROC3_COMMIT)
        return unopened.status;
      ::sync(); // The call has run, so it is too late to refuse it.
    }
  }
  return NFS3_OK;
}

void service::finish(call& c, nfsstat3 status, const std::optional<reply_cache::key>& cached_as) {
  if (status != NFS3_OK) {
    const procedure& asked = procedures[c.request.header().procedure];
    c.reply = c.request.start_reply();
    c.reply.append_u32(status);
    append_report(c.reply, asked.first, c.first);
    append_report(c.reply, asked.second, c.second);
  }
  if (cached_as)
    replies_.complete(*cached_as, c.reply, status != NFS3ERR_JUKEBOX);
  c.request.reply(std::move(c.reply));
}

} // namespace nfs3
