add_library(rpcrdma_doctor STATIC
  command.cpp device_probes.cpp devices.cpp examine.cpp kernel_log.cpp machine.cpp module_tree.cpp
  modules.cpp nodes.cpp output.cpp ports.cpp report.cpp steps.cpp)
target_link_libraries(rpcrdma_doctor PUBLIC rpcrdma_cli
                      PRIVATE PkgConfig::RPCRDMA_VERBS nlohmann_json::nlohmann_json)
