// SPDX-License-Identifier: BSD-3-Clause

// RFC 5531: the RPC layer, as far as NULL calls show it.

#include "conform/server/case_run.hpp"

namespace rpcrdma::conform::server_mode {
namespace {

wire::reply_header require_accepted_as(case_run& t, const rpc_call& call,
                                       wire::accept_status wanted, std::string_view name) {
  const answer got = t.peer().exchange(t.peer().prepare(call));
  if (got.is_error() || got.status.denied || got.status.accepted != wanted)
    fail(fmt::format("an RPC reply with the status {}", name), got.describe());
  return got.status;
}

void wrong_rpc_version(case_run& t) {
  rpc_call call = t.server.null();
  call.set_word(8, 3);
  const answer got = t.peer().exchange(t.peer().prepare(call));
  if (got.is_error() || got.status.denied != wire::reject_status::rpc_mismatch ||
      got.status.low > 2 || got.status.high < 2)
    fail("MSG_DENIED with RPC_MISMATCH, and a range that holds 2", got.describe());
}

void wrong_program_version(case_run& t) {
  const settings& chosen = t.server.chosen;
  const wire::reply_header status =
      require_accepted_as(t, t.server.call(chosen.program, 0x7fffffff, 0),
                          wire::accept_status::program_mismatch, "PROG_MISMATCH");
  if (status.low > chosen.version || status.high < chosen.version)
    fail(fmt::format("a range of versions that holds {}", chosen.version),
         fmt::format("{} to {}", status.low, status.high));
}

void oversized_credential(case_run& t) {
  const bytes body(wire::max_auth_size + 4);
  t.peer().open_window(1);
  t.peer().send(t.peer().prepare(t.server.null({wire::auth_flavor::none, body})));
  const std::optional<answer> got = t.peer().poll();
  if (got && got->succeeded())
    fail("any answer but SUCCESS, or none", got->describe());
  t.note = got ? got->summary() : "no answer";
}

} // namespace

void add_rpc_cases(catalogue& all) {
  all.section("RFC 5531 10");
  all.must(
      "5531.auth.none", "5531-06 8166-01 8166-28 8166-53", needs::null_calls,
      "A NULL call with AUTH_NONE gets one RDMA_MSG of version 1, with its XID in both headers",
      [](case_run& t) { t.peer().call(t.server.null()).require_end(); });
  all.must("5531.auth.sys", "5531-07", needs::null_calls,
           "AUTH_SYS with a host name of 255 bytes and 16 groups is decoded", [](case_run& t) {
             const bytes body = system_credential(std::string(255, 'h'), 16);
             const answer got =
                 t.peer().exchange(t.peer().prepare(t.server.null({wire::auth_flavor::sys, body})));
             constexpr std::uint32_t auth_too_weak = 5;
             if (!got.is_error() && got.status.auth_status == auth_too_weak)
               skip("the server does not take AUTH_SYS");
             got.require_success();
           });
  all.section("RFC 5531 8.2");
  all.must("5531.auth.too-long", "5531-05", needs::null_calls,
           "A credential of more than 400 bytes is not accepted", oversized_credential);

  all.section("RFC 5531 9");
  all.must("5531.xid.any-order", "5531-02", needs::null_calls,
           "XIDs may fall, wrap, and be 0 or all ones", [](case_run& t) {
             for (const std::uint32_t xid : {0x80000000U, 7U, 0xffffffffU, 0U, 0x7fffffffU}) {
               rpc_call call = t.server.null();
               call.set_word(0, xid);
               t.peer().call(call);
             }
           });
  all.must("5531.status.rpc-mismatch", "5531-03", needs::null_calls,
           "Another RPC version is denied, with the range that is supported", wrong_rpc_version);
  all.must("5531.status.no-program", "5531-04", needs::null_calls,
           "An unknown program gets PROG_UNAVAIL", [](case_run& t) {
             require_accepted_as(t, t.server.call(0x3ffffff1, 1, 0),
                                 wire::accept_status::program_unavailable, "PROG_UNAVAIL");
           });
  all.must("5531.status.no-version", "5531-04", needs::null_calls,
           "An unknown version gets PROG_MISMATCH, with the range that is supported",
           wrong_program_version);
  all.must("5531.status.no-procedure", "5531-04", needs::null_calls,
           "An unknown procedure gets PROC_UNAVAIL", [](case_run& t) {
             const settings& chosen = t.server.chosen;
             const bytes body = system_credential("conform", 0);
             require_accepted_as(t,
                                 t.server.call(chosen.program, chosen.version, 0x7fffffff,
                                               {wire::auth_flavor::sys, body}),
                                 wire::accept_status::procedure_unavailable, "PROC_UNAVAIL");
           });
}

} // namespace rpcrdma::conform::server_mode
