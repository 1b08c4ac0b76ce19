// SPDX-License-Identifier: BSD-3-Clause

// Tests name the requirements that they check, as tags. docs/requirements.md lists them all.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <filesystem>
#include <sstream>

namespace rpcrdma::test {

TEST_CASE("every requirement that binds a transport is named by a test") {
  std::string sources;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(RPCRDMA_SOURCE_DIR "/tests"))
    if (file.path().extension() == ".cpp")
      sources += read_file(file.path());

  std::istringstream table(read_file(RPCRDMA_SOURCE_DIR "/docs/requirements.md"));
  std::size_t rows = 0;
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with("| 8") && !line.starts_with("| 5"))
      continue;
    ++rows;
    const std::string id = line.substr(2, 7);
    CAPTURE(id);
    if (line.find("The application's") == std::string::npos)
      CHECK(sources.find('[' + id + ']') != std::string::npos);
  }
  CHECK(rows == 60 + 11 + 18 + 9 + 7);
}

} // namespace rpcrdma::test
