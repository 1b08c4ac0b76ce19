# What libibverbs reads in sysfs to find a ConnectX-5. The node's numbers are those of /dev/zero,
# which the mock opens in its place.
set(sysfs ${CMAKE_CURRENT_BINARY_DIR}/sysfs)
set(verbs ${sysfs}/class/infiniband_verbs)
set(adapter ${sysfs}/class/infiniband/mlx5_0)
file(CONFIGURE OUTPUT ${verbs}/abi_version CONTENT "6\n")
file(CONFIGURE OUTPUT ${verbs}/mock/abi_version CONTENT "1\n")
file(CONFIGURE OUTPUT ${verbs}/mock/dev CONTENT "1:5\n")
file(CONFIGURE OUTPUT ${verbs}/mock/ibdev CONTENT "mlx5_0\n")
file(CONFIGURE OUTPUT ${adapter}/node_type CONTENT "1: CA\n")
file(CONFIGURE OUTPUT ${adapter}/device/modalias CONTENT "pci:v000015B3d00001017sv0\n")

# These are objects, not an archive, because they replace functions of libc and librdmacm.
file(GLOB sources CONFIGURE_DEPENDS mock/*.cpp)
add_library(rpcrdma_mlx5_mock OBJECT ${sources})
target_include_directories(rpcrdma_mlx5_mock PUBLIC ..)
target_link_libraries(rpcrdma_mlx5_mock PUBLIC rpcrdma_all_headers)
target_compile_definitions(rpcrdma_mlx5_mock PRIVATE MOCK_SYSFS="${sysfs}")

rpcrdma_test(mlx5 LIBRARIES rpcrdma_mlx5_mock)
