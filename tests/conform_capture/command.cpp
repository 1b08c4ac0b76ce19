// SPDX-License-Identifier: BSD-3-Clause

// `rpcrdma conform capture` as its users run it.

#include "conversation.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>

namespace rpcrdma::test {
namespace {

using Catch::Contains;
using nlohmann::json;

outcome conform_capture(const command& more) {
  return run(join(command{"rpcrdma", "conform", "capture"}, more));
}

void check_refusal(const command& words, const std::string& cause) {
  const outcome end = conform_capture(words);
  CHECK(end.status == 2);
  CHECK_THAT(end.err, Contains(cause));
}

/// A pcapng file, in big-endian order, with an interface for each recording. Their snapshot lengths
/// differ, and their frames take turns.
std::string as_pcapng(const std::vector<recording>& inputs) {
  byte_string file = from_words({0x0a0d0d0a, 28, 0x1a2b3c4d, 0x00010000, ~0U, ~0U, 28});
  std::size_t longest = 0;
  std::uint32_t snapshot_length = 0x40000;
  for (const recording& each : inputs) {
    const auto type = static_cast<std::uint32_t>(each.link_type);
    file = join(file, from_words({1, 20, type << 16U, snapshot_length--, 20}));
    longest = std::max(longest, each.frames.size());
  }
  for (std::uint32_t index = 0; index < longest; ++index) {
    for (std::uint32_t from = 0; from < inputs.size(); ++from) {
      if (index >= inputs[from].frames.size())
        continue;
      byte_string data = inputs[from].frames[index].data;
      const auto size = static_cast<std::uint32_t>(data.size());
      data.resize(wire::padded(size));
      const auto total = static_cast<std::uint32_t>(32 + data.size());
      file = join(std::move(file), from_words({6, total, from, 0, 50 * index, size, size}), data,
                  from_words({total}));
    }
  }
  return conform::to_text(file);
}

/// "$0" is `rpcrdma`, and "$1" the file.
outcome in_shell(const std::string& script, const std::string& file) {
  const std::string program = RPCRDMA_BIN_DIR "/rpcrdma";
  return run({"/bin/sh", "-c", script, program, file});
}

} // namespace

TEST_CASE("Linux's own traffic fails only where the live cases find that it departs") {
  const temporary_directory folder;
  const outcome end = conform_capture(
      {linux_on_siw, "--json", "--junit", folder / "xml", "--report", folder / "html"});
  CHECK(end.status == 1);
  const json all = json::parse(end.out);
  CHECK(all["mode"] == "capture");
  CHECK(all["messages"] == 110);
  CHECK(all["failed"] == 2);
  CHECK(all["passed"] > 35);
  CHECK(all["connections"][0]["accept"]["receive_size"] == 4096);
  CHECK(all["connections"][0]["agreed"]["remote_invalidation"] == false);
  for (const json& each : all["cases"]) {
    CHECK((each["result"] == "failed") == linux_departures().contains(each["id"]));
    CHECK((each["result"] == "failed") == each.contains("frames"));
  }
  CHECK_THAT(read_file(folder / "xml"), Contains("failures=\"2\""));
  CHECK_THAT(read_file(folder / "html"), Contains("2 failed") && Contains("RFC 8797 4.1") &&
                                             Contains("by Send with Invalidate of 0x"));

  write_file(folder / "known", "8166.call.write-round-up 8797.invalidate.responder-clear\n");
  const outcome text =
      conform_capture({linux_on_rxe, "--messages", "--expected-failures", folder / "known"});
  CHECK(text.status == 0);
  CHECK_THAT(text.out, Contains("to 203.0.113.11:20049, on RoCE v2") &&
                           Contains("in frame 46: RDMA_MSG xid 0x7e11eea2") &&
                           Contains("the client disconnected"));
}

TEST_CASE("each capture case has the ID and the level of a live case") {
  std::map<std::string, std::string> levels;
  for (const char* mode : {"server", "client"}) {
    const json list = json::parse(run({"rpcrdma", "conform", mode, "--list", "--json"}).out);
    for (const json& each : list["cases"])
      levels[each["id"]] = each["level"];
  }
  const json list = json::parse(conform_capture({"--list", "--json"}).out);
  REQUIRE(list["cases"].size() == capture::rule_count);
  for (const json& each : list["cases"]) {
    CAPTURE(each["id"]);
    CHECK(levels[each["id"]] == each["level"].get<std::string>());
  }
}

TEST_CASE("a file that cannot be checked is refused with the reason") {
  const temporary_directory folder;
  const auto file_of = [&](std::string_view content) {
    write_file(folder / "input", content);
    return folder / "input";
  };
  check_refusal({}, "FILE");
  check_refusal({folder / "absent"}, "No such file");
  check_refusal({folder.path()}, "Is a directory");
  check_refusal({file_of("")}, "is not a capture: it is empty");
  check_refusal({file_of("This is a letter, and no capture at all.\n")},
                "is not a capture in pcap");
  check_refusal({file_of("\x28\xb5\x2f\xfd and so on")},
                "zstdcat FILE | rpcrdma conform capture -");
  recording{105}.save(folder / "radio");
  check_refusal({folder / "radio"}, "link type is 802.11");

  recording{1}.save(folder / "quiet");
  const outcome quiet = conform_capture({folder / "quiet"});
  CHECK(quiet.status == 1);
  CHECK_THAT(quiet.out, Contains("found no RPC-over-RDMA message in 0 frames"));
}

TEST_CASE("a report never overwrites the capture, under any name") {
  const temporary_directory folder;
  record({}, encapsulation::roce2).save(folder / "pcap");
  const std::string before = read_file(folder / "pcap");
  std::filesystem::create_symlink("pcap", folder / "link");
  for (const char* flag : {"--report", "--junit"})
    check_refusal({folder / "pcap", flag, folder / "link"}, "would overwrite the capture");
  CHECK(in_shell(R"("$0" conform capture - --report "$1" <"$1")", folder / "pcap").status == 2);
  check_refusal({folder / "pcap", "--junit", folder / "x", "--report", folder / "x"}, "same file");
  check_refusal({folder / "pcap", "--report", folder / "no/x"}, "cannot write");
  CHECK(read_file(folder / "pcap") == before);

  // Both refuse before they connect or listen.
  const command both{"--pcap", folder / "y", "--report", folder / "y"};
  for (const command& mode :
       {command{"rpcrdma", "conform", "server", "iwarp://127.0.0.1:0"},
        command{"rpcrdma", "conform", "client", "--listen", "iwarp://127.0.0.1:0"}})
    CHECK_THAT(run(join(mode, both)).err, Contains("would overwrite the recording"));

  const std::string old = folder / "old";
  write_file(old, "an earlier result");
  for (const command& refused : {command{"iwarp://127.0.0.1:0", "--pcap", old, "--report", old},
                                 command{"iwarp://127.0.0.1:0", "--junit", old, "--report", old},
                                 command{"--report", old}}) {
    CHECK(run(join(command{"rpcrdma", "conform", "server"}, refused)).status == 2);
    CHECK(read_file(old) == "an earlier result");
  }
}

TEST_CASE("a truncated file is read from a pipe") {
  const temporary_directory folder;
  const std::string whole = as_pcapng({record({}, encapsulation::roce2)});
  write_file(folder / "cut", whole.substr(0, whole.size() - 9));
  const outcome end = in_shell(R"(cat "$1" | "$0" conform capture -)", folder / "cut");
  CHECK(end.status == 0);
  CHECK_THAT(end.out, Contains("20 RPC-over-RDMA messages") && Contains("is cut off after frame"));
}

TEST_CASE("a pcapng file may mix link types and snapshot lengths") {
  const temporary_directory folder;
  recording radio = record({}, encapsulation::roce1);
  radio.link_type = 105;
  radio.frames.resize(7);
  write_file(folder / "mixed", as_pcapng({radio, record({}, encapsulation::roce2),
                                          record({}, encapsulation::iwarp_cooked2),
                                          record({}, encapsulation::infiniband_erf)}));
  const outcome end = conform_capture({folder / "mixed"});
  CHECK(end.status == 0);
  CHECK_THAT(end.out, Contains("60 RPC-over-RDMA messages on 3 connections") &&
                          Contains("link type that cannot be read: 7 frames"));
}

TEST_CASE("a gzipped capture is read, as far as it goes") {
  const temporary_directory folder;
  const std::string packed = in_shell(R"(gzip <"$1")", linux_on_siw).out;
  write_file(folder / "gz", packed);
  for (const char* script :
       {R"("$0" conform capture "$1")", R"(cat "$1" | "$0" conform capture -)"})
    CHECK_THAT(in_shell(script, folder / "gz").out,
               Contains("110 RPC-over-RDMA messages") && !Contains("note:"));

  write_file(folder / "gz", packed.substr(0, packed.size() / 2));
  CHECK_THAT(conform_capture({folder / "gz"}).out,
             Contains("is cut off after frame") && Contains("ok    8166.flow.grant"));

  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1; // In the checksum.
  write_file(folder / "gz", damaged);
  const outcome end = conform_capture({folder / "gz"});
  CHECK(end.status != 0);
  CHECK_THAT(end.out + end.err, Contains("its compressed data is damaged"));
}

TEST_CASE("a file's name stays text in the report") {
  const temporary_directory folder;
  const std::string name = folder / "<script>&\".pcap";
  record({}, encapsulation::roce2).save(name);
  REQUIRE(conform_capture({name, "--report", folder / "html"}).status == 0);
  CHECK_THAT(read_file(folder / "html"),
             Contains("&lt;script&gt;&amp;&quot;.pcap") && !Contains("<script"));
}

} // namespace rpcrdma::test
