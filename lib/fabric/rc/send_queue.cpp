// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/send_queue.hpp"

#include <algorithm>

namespace rpcrdma::fabric::rc {
namespace {

bool is_send(const ibv_send_wr& request) noexcept {
  return request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_INV;
}

bool is_signalled(const ibv_send_wr& request) noexcept {
  return (request.send_flags & IBV_SEND_SIGNALED) != 0;
}

/// The numbers wrap.
bool is_covered(const ibv_send_wr& request, const ibv_wc& entry) noexcept {
  return static_cast<std::int32_t>(entry.wr_id - request.wr_id) >= 0;
}

} // namespace

// The first request is signalled, so that a peer which only pings leaves no loan behind.
send_queue::send_queue(std::uint64_t tag, const queue_shape& shape, send_supplies supplies,
                       detail::task& flush) noexcept
    : tag_(tag), depth_(shape.sends), inline_size_(std::min(shape.inline_size, max_inline)),
      signal_interval_(shape.signals_all ? 1 : std::max((shape.sends + 1) / 4, 1U)),
      shared_(std::move(supplies.buffers)), spare_(supplies.spare), loans_(supplies.loans),
      kept_(loans_ == nullptr ? &spare_ : nullptr), flush_(&flush),
      unsignalled_(loans_ == nullptr ? 0 : signal_interval_ - 1) {}

send_queue::~send_queue() {
  unlink();
  for (work_list* list : {&queued_, &posted_})
    while (list->first != nullptr)
      release(list->pop());
  if (loans_ == nullptr)
    return;
  loans_->repay(borrowed_);
  if (kept_ != nullptr)
    shared_->give_back(*kept_);
}

[[gnu::noinline]] void send_queue::add_work() {
  free_ = &storage_.emplace_front();
  free_->sg_list = &free_->local;
}

send_queue::work& send_queue::append(ibv_wr_opcode opcode, int pieces, completion* done) {
  if (free_ == nullptr) [[unlikely]]
    add_work();
  work& item = *std::exchange(free_, free_->following());
  const bool signals =
      done != nullptr || opcode == IBV_WR_RDMA_READ || ++unsignalled_ == signal_interval_;
  if (signals)
    unsignalled_ = 0;
  item.wr_id = tag_ | (next_number_ += 2);
  item.opcode = opcode;
  item.num_sge = pieces;
  item.send_flags = signals ? IBV_SEND_SIGNALED : 0;
  item.invalidate_rkey = 0;
  item.done = done;
  queued_.push(item);
  ++unfinished_;
  return item;
}

std::byte* send_queue::send(std::size_t size, std::optional<wire::remote_key> invalidate,
                            completion* done) {
  const bool invalidates = invalidate && !refuses_invalidation_;
  work& item = append(invalidates ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND, size != 0 ? 1 : 0, done);
  ++queued_sends_;
  if (invalidates) // siw takes the key from the second field.
    item.invalidate_rkey = item.wr.rdma.rkey = static_cast<std::uint32_t>(*invalidate);
  std::byte* bytes = item.inline_bytes.data();
  if (size <= (invalidates ? 0 : inline_size_)) { // siw fails an inline Send with Invalidate.
    if (size != 0)
      item.send_flags |= IBV_SEND_INLINE;
  } else if (item.buffer = parked_sends_ == 0 ? shared_->take() : nullptr; item.buffer != nullptr) {
    // Behind a parked Send it could not leave, and so could not give the buffer back.
    ++buffers_held_;
    bytes = item.buffer->bytes;
    item.local.lkey = item.buffer->key;
  } else {
    bytes = park(item, size);
  }
  item.local.addr = reinterpret_cast<std::uintptr_t>(bytes);
  item.local.length = static_cast<std::uint32_t>(size);
  return bytes;
}

void send_queue::transfer(ibv_wr_opcode opcode, const ibv_sge& local, wire::segment remote,
                          completion* done) {
  work& item = append(opcode, 1, done);
  item.local = local;
  item.wr.rdma.remote_addr = remote.offset;
  item.wr.rdma.rkey = static_cast<std::uint32_t>(remote.handle);
}

void send_queue::bind(ibv_mw& window, std::uint32_t key, const ibv_mw_bind_info& range) {
  auto& fields = append(IBV_WR_BIND_MW, 0, nullptr).bind_mw;
  fields.mw = &window;
  fields.rkey = key;
  fields.bind_info = range;
  ++queued_binds_;
}

void send_queue::invalidate(std::uint32_t key, completion& done) {
  append(IBV_WR_LOCAL_INV, 0, &done).invalidate_rkey = key;
}

// It has one empty piece, because irdma, erdma and siw read the first piece even if there is none.
void send_queue::transfer_nothing(ibv_wr_opcode opcode) {
  work& item = append(opcode, 1, nullptr);
  item.local = {
      .addr = reinterpret_cast<std::uintptr_t>(spare_.bytes), .length = 0, .lkey = spare_.key};
  item.send_flags = IBV_SEND_SIGNALED;
  item.wr.rdma.remote_addr = 0;
  item.wr.rdma.rkey = 2; // iWARP reserves 0, and cxgb4 drops the answer to a Read of 1.
}

// Sends that wait for a buffer.

[[gnu::noinline]] std::byte* send_queue::park(work& item, std::size_t size) {
  item.parked.resize(size);
  ++parked_sends_;
  return item.parked.data();
}

bool send_queue::find_buffer(work& parked) {
  parked.buffer = kept_ != nullptr ? std::exchange(kept_, nullptr) : shared_->take();
  if (parked.buffer == nullptr && buffers_held_ == 0)
    parked.buffer = shared_->take_only(*this);
  if (parked.buffer == nullptr)
    return false;
  unlink();
  ++buffers_held_;
  --parked_sends_;
  std::ranges::copy(std::exchange(parked.parked, {}), parked.buffer->bytes);
  parked.local.addr = reinterpret_cast<std::uintptr_t>(parked.buffer->bytes);
  parked.local.lkey = parked.buffer->key;
  return true;
}

void send_queue::on_buffer(send_buffer& granted) noexcept {
  kept_ = &granted;
  flush_->schedule();
}

void send_queue::give_back(send_buffer& unused) noexcept {
  --buffers_held_;
  if (&unused == &spare_)
    kept_ = &spare_;
  else
    shared_->give_back(unused);
}

// Posting.

/// Returns how many slots may be in use.
std::uint32_t send_queue::borrow_slots() noexcept {
  borrowed_ += loans_->borrow(std::min(unfinished_, depth_) - borrowed_);
  return std::min(depth_, borrowed_ + 1);
}

void send_queue::repay_loans() noexcept {
  if (borrowed_ > slots_used_)
    loans_->repay(std::exchange(borrowed_, slots_used_) - slots_used_);
}

/// For when not all that is queued can go. Takes what can off the queue, and returns the last of
/// it.
[[gnu::noinline]] send_queue::work* send_queue::take_part(std::uint32_t usable) {
  work* last = nullptr;
  for (; queued_.first != nullptr && slots_used_ < usable; ++slots_used_) {
    if (!queued_.first->parked.empty() && !find_buffer(*queued_.first))
      break;
    last = &queued_.pop();
    queued_sends_ -= is_send(*last) ? 1 : 0;
  }
  repay_loans();
  if (last != nullptr)
    last->next = nullptr;
  return last;
}

// A provider may lack Send with Invalidate although its device has the flag for it. A plain Send is
// always legal: the peer then invalidates the key itself.
[[gnu::noinline]] int send_queue::post_again(link& below, ibv_send_wr* refused, int failure) {
  while (failure != 0 && refused != nullptr && refused->opcode == IBV_WR_SEND_WITH_INV) {
    refuses_invalidation_ = true;
    refused->opcode = IBV_WR_SEND;
    refused->invalidate_rkey = 0;
    ibv_send_wr& rest = *std::exchange(refused, nullptr);
    failure = below.post(rest, refused);
  }
  if (failure != 0)
    for (; refused != nullptr; refused = refused->next)
      refused->send_flags = 0; // No completion will come.
  return failure;
}

int send_queue::post(link& below) {
  ibv_send_wr* chain = queued_.first;
  if (chain == nullptr)
    return 0;
  work* last = queued_.last;
  const std::uint32_t usable = loans_ != nullptr ? borrow_slots() : depth_;
  if (unfinished_ <= usable && parked_sends_ == 0) [[likely]] {
    queued_.first = nullptr;
    queued_sends_ = 0;
    slots_used_ = unfinished_;
  } else if (last = take_part(usable); last == nullptr) {
    return 0;
  }
  posted_.append(*static_cast<work*>(chain), *last);
  if (buffers_held_ != 0 || (loans_ != nullptr && (slots_used_ > borrowed_ || loans_->are_short())))
    last->send_flags |= IBV_SEND_SIGNALED;

  ibv_send_wr* refused = nullptr;
  if (const int first = below.post(*chain, refused); first != 0) [[unlikely]]
    if (const int failure = post_again(below, refused, first))
      return failure;
  // Drivers name a window by `ibv_mw::rkey`, yet leave it to us to keep that up to date.
  for (; queued_binds_ != 0 && chain != nullptr; chain = chain->next)
    if (chain->opcode == IBV_WR_BIND_MW) {
      chain->bind_mw.mw->rkey = chain->bind_mw.rkey;
      --queued_binds_;
    }
  return 0;
}

void send_queue::release(work& finished) noexcept {
  if (send_buffer* buffer = std::exchange(finished.buffer, nullptr))
    give_back(*buffer);
  finished.next = std::exchange(free_, &finished);
}

completion* send_queue::retire(const ibv_wc& entry) noexcept {
  completion* waiter = nullptr;
  std::uint32_t retired = 0;
  const auto finish = [&](work& finished) {
    if (finished.wr_id == entry.wr_id)
      waiter = finished.done;
    release(finished);
    ++retired;
  };
  while (posted_.first != nullptr && is_covered(*posted_.first, entry)) {
    work& covered = posted_.pop();
    if (covered.opcode == IBV_WR_RDMA_READ && covered.wr_id != entry.wr_id) [[unlikely]]
      overtaken_reads_.push(covered);
    else
      finish(covered);
  }
  if (overtaken_reads_.first != nullptr && overtaken_reads_.first->wr_id == entry.wr_id)
    finish(overtaken_reads_.pop());
  unfinished_ -= retired;
  slots_used_ -= retired;
  repay_loans();
  return waiter;
}

const ibv_send_wr* send_queue::find_posted(auto&& matches) const noexcept {
  for (const ibv_send_wr* item : {posted_.first, overtaken_reads_.first})
    for (; item != nullptr; item = item->next)
      if (matches(*item))
        return item;
  return nullptr;
}

const ibv_send_wr* send_queue::find(const ibv_wc& entry) const noexcept {
  return find_posted([&](const ibv_send_wr& each) { return each.wr_id == entry.wr_id; });
}

bool send_queue::awaits_completion() const noexcept { return find_posted(is_signalled) != nullptr; }

} // namespace rpcrdma::fabric::rc
