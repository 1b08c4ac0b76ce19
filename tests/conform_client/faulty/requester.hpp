// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A small NFSv3 requester that keeps every rule but one. A fault has the ID of the case that has to
// notice it, and is there in every run: the requester does not know which case it is in.

#include "conform/harness.hpp"
#include "conform/message.hpp"

#include <list>

namespace rpcrdma::conform::faulty {

struct request {
  std::uint32_t procedure = 0;
  bytes arguments{};              ///< Up to the length word of `item`.
  std::optional<bytes> item{};    ///< A last argument that goes in a Read chunk if it has to.
  std::uint32_t read_count = 0;   ///< Of READ.
  std::uint32_t listing_size = 0; ///< Of READDIR.
  bool is_long = false;
  /// Gets what follows NFS3_OK, with any Write chunk put back.
  std::function<void(xdr_reader&)> on_results{};
};

class requester {
public:
  requester(url server, std::string fault) : server_(std::move(server)), fault_(std::move(fault)) {}

  [[nodiscard]] bool has(std::string_view fault) const noexcept { return fault_ == fault; }
  void submit(request wanted) {
    queued_.push_back({.what = std::move(wanted), .xid = ++last_xid_});
  }
  /// Until every call has its reply. Throws if one fails.
  void drain();

private:
  struct call {
    request what;
    std::uint32_t xid = 0;
    const guarded_buffer* read_chunk = nullptr;
    const guarded_buffer* write_chunk = nullptr;
    const guarded_buffer* reply_chunk = nullptr;
  };

  void connect();
  [[nodiscard]] wire::private_data understand(bytes data) const;
  [[nodiscard]] std::size_t window() const;

  void send(call& next);
  void offer_room(call& next, transport_message& out);
  void add_item(call& next, transport_message& out);

  void receive(const received_send& message);
  void discard(std::string_view kind) const;
  void revoke(const call& answered);
  [[nodiscard]] bytes assemble(const call& answered, const transport_message& reply) const;

  url server_;
  std::string fault_;
  harness harness_{{.timeout = 60}};
  std::unique_ptr<link> link_;
  std::size_t call_threshold_ = 0;
  std::size_t reply_threshold_ = 0;
  std::uint32_t granted_ = 1;
  std::uint32_t last_xid_ = 0;
  std::list<call> queued_;
  std::list<call> sent_;
};

} // namespace rpcrdma::conform::faulty
