// SPDX-License-Identifier: BSD-3-Clause
#include "mlx5/mock/kernel.hpp"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>
#include <system_error>
#include <vector>

namespace rpcrdma::test::mlx5 {
namespace {

kernel* running_kernel = nullptr;

std::size_t bytes_in_page() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t pages_touched(std::uint64_t start, std::uint64_t length) {
  return ((start + length - 1) / bytes_in_page()) - (start / bytes_in_page()) + 1;
}

/// A request has the structure that all drivers share, and then mlx5's own. Either may be shorter
/// than in the headers, if libibverbs is older than they are.
template <class T> T part_of(std::span<const std::byte> request, std::size_t offset = 0) {
  T part{};
  std::memcpy(&part, &request[offset], std::min(sizeof part, request.size() - offset));
  return part;
}

/// A request that has a response begins with its address. The response has the same two parts.
template <class T> T& response_to(std::span<const std::byte> request, std::size_t offset = 0) {
  return *reinterpret_cast<T*>(part_of<std::uint64_t>(request) + offset);
}

ib_uverbs_attr& attribute(ib_uverbs_ioctl_hdr& command, unsigned id) {
  return *std::find_if(command.attrs, command.attrs + command.num_attrs,
                       [&](const ib_uverbs_attr& each) { return each.attr_id == id; });
}

template <class T> void give(ib_uverbs_ioctl_hdr& command, unsigned id, const T& value) {
  ib_uverbs_attr& out = attribute(command, id);
  std::memcpy(reinterpret_cast<void*>(out.data), &value,
              std::min<std::size_t>(sizeof value, out.len));
  out.flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

mlx5_ib_alloc_ucontext_resp context_limits() {
  mlx5_ib_alloc_ucontext_resp limits{};
  limits.qp_tab_size = 1U << 18U;
  limits.bf_reg_size = 512;
  limits.cache_line_size = 64;
  limits.max_sq_desc_sz = 1024;
  limits.max_rq_desc_sz = 512;
  limits.max_send_wqebb = limits.max_recv_wr = limits.max_srq_recv_wr = 1U << 15U;
  limits.num_ports = 1;
  limits.cqe_version = 1;
  return limits;
}

ib_uverbs_query_device_resp device_limits() {
  ib_uverbs_query_device_resp limits{};
  limits.vendor_id = 0x02c9;
  limits.vendor_part_id = 0x1017;
  limits.device_cap_flags =
      IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  limits.max_qp_wr = 1U << 15U;
  limits.max_srq = 1U << 23U;
  limits.max_srq_wr = (1U << 15U) - 1;
  limits.max_cqe = (1U << 22U) - 1;
  limits.max_qp_rd_atom = limits.max_qp_init_rd_atom = 16;
  limits.phys_port_cnt = 1;
  return limits;
}

} // namespace

kernel::kernel() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "making a pipe");
  events_read_ = posix::descriptor(ends[0]);
  events_written_ = posix::descriptor(ends[1]);
  running_kernel = this;
  ::setenv("SYSFS_PATH", MOCK_SYSFS, 1);
  ibv_device** devices = ibv_get_device_list(nullptr);
  if (devices == nullptr)
    throw std::system_error(errno, std::generic_category(), "listing the mock's devices");
  const bool has_provider = *devices != nullptr;
  if (has_provider)
    device_ = ibv_open_device(*devices);
  const int number = errno;
  ibv_free_device_list(devices);
  if (has_provider && device_ == nullptr)
    throw std::system_error(number, std::generic_category(), "opening the mock's device");
}

kernel::~kernel() {
  if (device_ != nullptr)
    ibv_close_device(device_);
  running_kernel = nullptr;
}

kernel* kernel::current() noexcept { return running_kernel; }

// libibverbs demands a character device, and libmlx5 maps its doorbell registers from it.
int kernel::open_node() { return node_ = ::open("/dev/zero", O_RDWR | O_CLOEXEC); }

// libibverbs falls back to `write` for a method that the kernel lacks. These have no such form, or
// one that cannot say that the kernel knows relaxed ordering.
int kernel::on_ioctl(ib_uverbs_ioctl_hdr& command) {
  if (command.object_id == UVERBS_OBJECT_DEVICE && command.method_id == UVERBS_METHOD_GET_CONTEXT) {
    give(command, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, std::uint32_t{1});
    give(command, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT,
         std::uint64_t{IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS});
    give(command, UVERBS_ATTR_UHW_OUT, context_limits());
  } else if (command.object_id == UVERBS_OBJECT_ASYNC_EVENT) {
    attribute(command, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE).data_s64 =
        ::fcntl(events_read_.get(), F_DUPFD_CLOEXEC, 0);
  } else if (command.object_id != MLX5_IB_OBJECT_UAR) {
    return EPROTONOSUPPORT;
  } else if (command.method_id == MLX5_IB_METHOD_UAR_OBJ_ALLOC) {
    give(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, std::uint64_t{0});
    give(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH,
         static_cast<std::uint32_t>(bytes_in_page()));
    give(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, ++last_handle_);
  }
  return 0;
}

int kernel::on_write(std::span<const std::byte> command) {
  const auto header = part_of<ib_uverbs_cmd_hdr>(command);
  const auto request = command.subspan(sizeof header);
  if ((header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0)
    return EOPNOTSUPP;
  if (header.out_words != 0)
    std::memset(&response_to<std::byte>(request), 0, header.out_words * sizeof(std::uint32_t));
  switch (header.command) {
  case IB_USER_VERBS_CMD_QUERY_DEVICE:
    response_to<ib_uverbs_query_device_resp>(request) = device_limits();
    return 0;
  case IB_USER_VERBS_CMD_QUERY_PORT:
    response_to<ib_uverbs_query_port_resp>(request).state = static_cast<std::uint8_t>(port_state);
    return 0;
  case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL: // No event comes: the card wakes the engine itself.
    response_to<ib_uverbs_create_comp_channel_resp>(request).fd =
        static_cast<std::uint32_t>(::eventfd(0, EFD_CLOEXEC));
    return 0;
  case IB_USER_VERBS_CMD_REG_MR: {
    const auto asked = part_of<ib_uverbs_reg_mr>(request);
    auto& made = response_to<ib_uverbs_reg_mr_resp>(request);
    made.mr_handle = made.lkey = made.rkey = ++last_handle_ << 8U;
    regions[made.lkey] = {asked.start, asked.length, asked.access_flags};
    return 0;
  }
  case IB_USER_VERBS_CMD_DEREG_MR:
    regions.erase(part_of<ib_uverbs_dereg_mr>(request).mr_handle);
    return 0;
  case IB_USER_VERBS_CMD_ALLOC_MW:
    response_to<ib_uverbs_alloc_mw_resp>(request).rkey = ++last_handle_ << 8U;
    return 0;
  case IB_USER_VERBS_CMD_CREATE_CQ:
    create_completion_queue(request);
    return 0;
  case IB_USER_VERBS_CMD_DESTROY_CQ:
    response_to<ib_uverbs_destroy_cq_resp>(request).async_events_reported = withdraw_events(
        completion_queues.extract(part_of<ib_uverbs_destroy_cq>(request).cq_handle).mapped());
    return 0;
  case IB_USER_VERBS_CMD_CREATE_SRQ:
    create_receive_queue(request);
    return 0;
  case IB_USER_VERBS_CMD_MODIFY_SRQ: {
    const auto asked = part_of<ib_uverbs_modify_srq>(request);
    receive_queues.at(asked.srq_handle).limit = asked.srq_limit;
    return 0;
  }
  case IB_USER_VERBS_CMD_DESTROY_SRQ:
    response_to<ib_uverbs_destroy_srq_resp>(request).events_reported = withdraw_events(
        receive_queues.extract(part_of<ib_uverbs_destroy_srq>(request).srq_handle).mapped());
    return 0;
  case IB_USER_VERBS_CMD_CREATE_QP:
    create_queue_pair(request);
    return 0;
  case IB_USER_VERBS_CMD_MODIFY_QP: {
    const auto asked = part_of<ib_uverbs_modify_qp>(request);
    queue_pair& pair = queue_pairs.at(asked.qp_handle);
    pair.state = static_cast<ibv_qp_state>(asked.qp_state);
    if ((asked.attr_mask & IBV_QP_DEST_QPN) != 0)
      pair.peer = asked.dest_qp_num;
    return 0;
  }
  case IB_USER_VERBS_CMD_QUERY_QP:
    response_to<ib_uverbs_query_qp_resp>(request).qp_state = static_cast<std::uint8_t>(
        queue_pairs.at(part_of<ib_uverbs_query_qp>(request).qp_handle).state);
    return 0;
  case IB_USER_VERBS_CMD_DESTROY_QP:
    response_to<ib_uverbs_destroy_qp_resp>(request).events_reported = withdraw_events(
        queue_pairs.extract(part_of<ib_uverbs_destroy_qp>(request).qp_handle).mapped());
    return 0;
  case IB_USER_VERBS_CMD_ALLOC_PD:
  case IB_USER_VERBS_CMD_DEALLOC_PD:
  case IB_USER_VERBS_CMD_DEALLOC_MW:
    return 0;
  default:
    return EOPNOTSUPP;
  }
}

// The sizes of all kinds of queue are those that mlx5_ib works out, and then pins.
void kernel::create_completion_queue(std::span<const std::byte> request) {
  const auto asked = part_of<ib_uverbs_create_cq>(request);
  const auto memory = part_of<mlx5_ib_create_cq>(request, sizeof asked);
  const std::uint32_t entries = std::bit_ceil(asked.cqe + 1);
  completion_queue& made = completion_queues[++last_handle_];
  made.user_handle = asked.user_handle;
  made.buffer = {reinterpret_cast<std::byte*>(memory.buf_addr), entries * memory.cqe_size};
  made.doorbells = reinterpret_cast<const std::uint32_t*>(memory.db_addr);
  auto& response = response_to<ib_uverbs_create_cq_resp>(request);
  response.cq_handle = last_handle_;
  response.cqe = entries - 1;
}

void kernel::create_receive_queue(std::span<const std::byte> request) {
  constexpr std::size_t entry_with_one_piece = 32;
  const auto asked = part_of<ib_uverbs_create_srq>(request);
  const auto memory = part_of<mlx5_ib_create_srq>(request, sizeof asked);
  const std::uint32_t entries = std::bit_ceil(asked.max_wr + 1);
  receive_queue& made = receive_queues[++last_handle_];
  made.user_handle = asked.user_handle;
  made.buffer = {reinterpret_cast<std::byte*>(memory.buf_addr), entries * entry_with_one_piece};
  made.doorbells = reinterpret_cast<const std::uint32_t*>(memory.db_addr);
  auto& response = response_to<ib_uverbs_create_srq_resp>(request);
  response.srq_handle = last_handle_;
  response.max_wr = entries - 1;
  response.max_sge = asked.max_sge;
}

void kernel::create_queue_pair(std::span<const std::byte> request) {
  const auto asked = part_of<ib_uverbs_create_qp>(request);
  const auto memory = part_of<mlx5_ib_create_qp>(request, sizeof asked);
  queue_pair& made = queue_pairs[++last_handle_];
  made.user_handle = asked.user_handle;
  made.receive_bytes = memory.rq_wqe_count << memory.rq_wqe_shift;
  made.buffer = {reinterpret_cast<std::byte*>(memory.buf_addr),
                 made.receive_bytes + (memory.sq_wqe_count * 64)};
  made.doorbells = reinterpret_cast<const std::uint32_t*>(memory.db_addr);
  made.completions = asked.send_cq_handle;
  made.shared_receives = asked.is_srq != 0 ? asked.srq_handle : 0;
  made.user_index = memory.uidx;
  auto& response = response_to<ib_uverbs_create_qp_resp>(request);
  response.qp_handle = response.qpn = last_handle_;
  response.max_send_wr = asked.max_send_wr;
  response.max_recv_wr = asked.max_recv_wr;
  response.max_send_sge = asked.max_send_sge;
  response.max_recv_sge = asked.max_recv_sge;
  response.max_inline_data = asked.max_inline_data;
}

std::size_t kernel::pinned_bytes() const {
  std::size_t pages = 0;
  const auto add = [&](const queue& each) {
    pages +=
        pages_touched(reinterpret_cast<std::uintptr_t>(each.buffer.data()), each.buffer.size());
  };
  for (const auto& [key, each] : regions)
    pages += pages_touched(each.start, each.length);
  for (const auto& [handle, each] : completion_queues)
    add(each);
  for (const auto& [handle, each] : receive_queues)
    add(each);
  for (const auto& [handle, each] : queue_pairs)
    add(each);
  return pages * bytes_in_page();
}

std::size_t kernel::doorbell_pages() const {
  std::set<std::uintptr_t> pages;
  const auto add_all = [&](const auto& queues) {
    for (const auto& [handle, each] : queues)
      pages.insert(reinterpret_cast<std::uintptr_t>(each.doorbells) / bytes_in_page());
  };
  add_all(completion_queues);
  add_all(receive_queues);
  add_all(queue_pairs);
  return pages.size();
}

void kernel::raise(ibv_event_type type, std::uint64_t element) {
  const ib_uverbs_async_event_desc event{element, type, 0};
  if (::write(events_written_.get(), &event, sizeof event) < 0)
    throw std::system_error(errno, std::generic_category(), "raising an event");
  ++events_raised_[element];
}

bool kernel::has_unread_events() const {
  int bytes = 0;
  return ::ioctl(events_read_.get(), FIONREAD, &bytes) == 0 && bytes != 0;
}

// Linux drops a destroyed object's unread events, and says how many were read. libibverbs then
// waits until that many have been acknowledged.
std::uint32_t kernel::withdraw_events(const queue& destroyed) {
  std::vector<ib_uverbs_async_event_desc> unread;
  for (ib_uverbs_async_event_desc event{};
       has_unread_events() && ::read(events_read_.get(), &event, sizeof event) > 0;) {
    --events_raised_[event.element];
    unread.push_back(event);
  }
  for (const auto& event : unread)
    if (event.element != destroyed.user_handle)
      raise(static_cast<ibv_event_type>(event.event_type), event.element);
  return std::exchange(events_raised_[destroyed.user_handle], 0);
}

} // namespace rpcrdma::test::mlx5
