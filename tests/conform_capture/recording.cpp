// SPDX-License-Identifier: BSD-3-Clause
#include "recording.hpp"

#include "conform/capture/file.hpp"

#include <pcap/pcap.h>

#include <cstdlib>

namespace rpcrdma::test {

recording recording::load(const std::string& path) {
  capture::capture_file file(path);
  recording all;
  while (const auto next = file.next()) {
    all.link_type = next->link_type;
    all.frames.push_back(
        {{next->frame.held.begin(), next->frame.held.end()}, next->frame.size, next->time});
  }
  return all;
}

void recording::save(const std::string& path) const {
  pcap_t* format = ::pcap_open_dead(link_type, 0x40000);
  pcap_dumper_t* file = ::pcap_dump_open(format, path.c_str());
  ::pcap_close(format);
  if (file == nullptr)
    throw std::runtime_error("cannot write " + path);
  for (const recorded_frame& each : frames) {
    const std::int64_t micros = each.time.count() / 1000;
    const pcap_pkthdr header{{micros / 1'000'000, micros % 1'000'000},
                             static_cast<std::uint32_t>(each.data.size()),
                             static_cast<std::uint32_t>(each.size)};
    ::pcap_dump(reinterpret_cast<unsigned char*>(file), &header,
                reinterpret_cast<const unsigned char*>(each.data.data()));
  }
  ::pcap_dump_close(file);
}

const char* extra_capture() { return std::getenv("RPCRDMA_TEST_CAPTURE"); }

id_set linux_departures() {
  return {"8166.call.write-round-up", "8797.invalidate.responder-clear"};
}

checked::checked(const recording& input, std::uint64_t sweep_interval) {
  static const std::vector<conform::case_info> cases = capture::case_list();
  capture::checker check(sweep_interval);
  for (const recorded_frame& each : input.frames)
    check.add(input.link_type, {each.data, each.size}, each.time);
  check.finish();
  totals = std::move(check.shared.totals);
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const capture::tally& count = check.shared.found[capture::rule{index}];
    const std::string& id = cases[index].id;
    if (count.unjudged != 0)
      doubted.insert(id);
    if (count.broken != 0) {
      failed.insert(id);
      failures += id + ": " + count.first.expected + " / " + count.to_outcome().actual + '\n';
    } else if (count.kept != 0) {
      passed.insert(id);
    }
  }
}

} // namespace rpcrdma::test
