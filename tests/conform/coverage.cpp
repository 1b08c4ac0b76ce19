// SPDX-License-Identifier: BSD-3-Clause

// Keeps the table of requirements in docs/conform.md true and complete.
//
// It has a row for each row of docs/requirements.md: "| ID | server cases | client cases | note |".
// A cell of cases must list exactly those whose `case_info::requirements` name the ID, each in
// backquotes and in the order of --list. A row with no case needs a note that says why the wire
// cannot show it. After adding or changing a case of either mode, let this test rewrite the two
// cells, and then correct the notes:
//
//   RPCRDMA_UPDATE_DOCS=1 build/dev/tests/bin/test_conform 'the table*'

#include "support/catch.hpp"
#include "support/process.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
#include <set>
#include <sstream>

namespace rpcrdma::test {
namespace {

bool is_requirement_row(const std::string& line) {
  return (line.starts_with("| 8") || line.starts_with("| 5")) && line.size() > 11 && line[6] == '-';
}

/// The cell of each requirement that the mode's cases name.
std::map<std::string, std::string> cells_of(const std::string& mode) {
  std::map<std::string, std::string> cells;
  if (run({"rpcrdma", "conform", "--help"}).out.find("\n  " + mode) == std::string::npos)
    return cells;
  const auto list =
      nlohmann::json::parse(run({"rpcrdma", "conform", mode, "--list", "--json"}).out);
  std::set<std::string> ids;
  for (const auto& each : list["cases"]) {
    const std::string id = each["id"];
    CAPTURE(id);
    CHECK(ids.insert(id).second);
    CHECK_FALSE(each["requirements"].empty());
    for (const auto& requirement : each["requirements"]) {
      std::string& cell = cells[requirement.get<std::string>()];
      cell += fmt::format("{}`{}`", cell.empty() ? "" : ", ", id);
    }
  }
  return cells;
}

} // namespace

TEST_CASE("the table in docs/conform.md gives each requirement its cases, or a reason") {
  std::set<std::string> requirements;
  std::istringstream source(read_file(RPCRDMA_SOURCE_DIR "/docs/requirements.md"));
  for (std::string line; std::getline(source, line);)
    if (is_requirement_row(line))
      requirements.insert(line.substr(2, 7));
  REQUIRE(requirements.size() > 100);

  std::map<std::string, std::string> server = cells_of("server");
  std::map<std::string, std::string> client = cells_of("client");
  const bool updates = std::getenv("RPCRDMA_UPDATE_DOCS") != nullptr;
  const std::string path = RPCRDMA_SOURCE_DIR "/docs/conform.md";
  std::istringstream page(read_file(path));
  std::string updated;
  for (std::string line; std::getline(page, line); updated += line + '\n') {
    if (!is_requirement_row(line))
      continue;
    const std::string id = line.substr(2, 7);
    CAPTURE(id);
    CHECK(requirements.erase(id) == 1);
    const std::string note = line.substr(line.rfind('|', line.size() - 2));
    const std::string row = fmt::format("| {} | {} | {} {}", id, server[id], client[id], note);
    if (server[id].empty() && client[id].empty())
      CHECK(note.size() > 20);
    if (updates)
      line = row;
    CHECK(line == row);
    server.erase(id);
    client.erase(id);
  }
  if (updates)
    write_file(path, updated);
  CHECK(requirements == std::set<std::string>());
  INFO("a case names a requirement that does not exist");
  CHECK(server.empty());
  CHECK(client.empty());
}

} // namespace rpcrdma::test
