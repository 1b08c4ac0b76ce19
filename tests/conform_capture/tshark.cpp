// SPDX-License-Identifier: BSD-3-Clause

// Wireshark's dissectors are the judge of what a capture holds.

#include "conversation.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <sstream>

namespace rpcrdma::test {
namespace {

constexpr const char* tshark_program = "/usr/bin/tshark";
constexpr std::array header_fields{"xid",         "version",      "flow_control", "msg_type",
                                   "reads_count", "writes_count", "reply_count",  "segment_count",
                                   "position",    "rdma_handle",  "rdma_length",  "rdma_offset",
                                   "errcode",     "vers_low",     "vers_high"};

/// By frame, each field's values. A frame may hold several messages.
using field_table = std::map<std::uint64_t, std::map<std::string, std::vector<std::uint64_t>>>;

field_table as_tshark_reads(const std::string& path) {
  command words{tshark_program, "-n", "-r",     path, "-Y",
                "rpcordma.xid", "-T", "fields", "-e", "frame.number"};
  for (const char* each : header_fields)
    words.insert(words.end(), {"-e", std::string("rpcordma.") + each});
  const outcome end = run(words, std::chrono::seconds(100)); // In the lab it is slow to start.
  REQUIRE(end.status == 0);
  field_table table;
  std::istringstream lines(end.out);
  for (std::string line, cell; std::getline(lines, line);) {
    std::istringstream cells(line);
    std::getline(cells, cell, '\t');
    auto& row = table[std::stoull(cell)];
    for (std::size_t index = 0; std::getline(cells, cell, '\t'); ++index) {
      std::istringstream values(cell);
      for (std::string value; std::getline(values, value, ',');)
        row[header_fields.at(index)].push_back(std::stoull(value, nullptr, 0));
    }
  }
  return table;
}

void add_fields(field_table::mapped_type& row, const wire::header& header) {
  const auto add_segment = [&](const wire::segment& each) {
    row["rdma_handle"].push_back(static_cast<std::uint32_t>(each.handle));
    row["rdma_length"].push_back(each.length);
    row["rdma_offset"].push_back(each.offset);
  };
  const auto add_chunk = [&](wire::chunk_view chunk) {
    row["segment_count"].push_back(chunk.size());
    for (const wire::segment each : chunk)
      add_segment(each);
  };
  row["xid"].push_back(header.xid);
  row["version"].push_back(header.version);
  row["flow_control"].push_back(header.credits);
  row["msg_type"].push_back(static_cast<std::uint32_t>(header.proc));
  if (header.proc == wire::procedure::error) {
    row["errcode"].push_back(static_cast<std::uint32_t>(header.error));
    if (header.error == wire::error_kind::version) {
      row["vers_low"].push_back(header.low_version);
      row["vers_high"].push_back(header.high_version);
    }
    return;
  }
  row["reads_count"].push_back(header.reads.size());
  row["writes_count"].push_back(header.writes.size());
  row["reply_count"].push_back(header.reply ? 1 : 0);
  for (const wire::read_segment each : header.reads) {
    row["position"].push_back(each.position);
    add_segment(each.target);
  }
  for (const wire::chunk_view each : header.writes)
    add_chunk(each);
  if (header.reply)
    add_chunk(*header.reply);
}

/// Returns the number of messages.
std::uint64_t compare_with_tshark(const std::string& path) {
  const recording input = recording::load(path);
  field_table ours;
  capture::checker check;
  check.shared.observer = [&](const std::string&, const capture::seen_message& message) {
    add_fields(ours[message.at.frame], message.header);
  };
  for (const recorded_frame& each : input.frames)
    check.add(input.link_type, {each.data, each.size}, each.time);
  check.finish();

  field_table theirs = as_tshark_reads(path);
  std::uint64_t their_count = 0;
  for (auto& [frame, row] : theirs) {
    CAPTURE(frame);
    their_count += row["xid"].size();
    CHECK(fmt::format("{}", ours[frame]) == fmt::format("{}", row));
  }
  CHECK(check.shared.totals.messages == their_count);
  return their_count;
}

} // namespace

TEST_CASE("tshark finds the same messages in the same frames, with the same header fields") {
  if (!std::filesystem::exists(tshark_program))
    return skip("tshark is not installed");
  CHECK(compare_with_tshark(linux_on_siw) == 110);
  CHECK(compare_with_tshark(linux_on_rxe) == 96);

  conversation talk;
  talk["error"].message.error = wire::error_kind::version;
  const temporary_directory folder;
  for (const encapsulation via : every_encapsulation) {
    CAPTURE(via);
    record(talk, via).save(folder / "pcap");
    CHECK(compare_with_tshark(folder / "pcap") == 20);
  }
}

TEST_CASE("tshark agrees on the recording that RPCRDMA_TEST_CAPTURE names", "[.][tshark]") {
  REQUIRE(extra_capture() != nullptr);
  const std::uint64_t messages = compare_with_tshark(extra_capture());
  fmt::print("compared {} messages\n", messages);
  CHECK(messages != 0);
}

} // namespace rpcrdma::test
