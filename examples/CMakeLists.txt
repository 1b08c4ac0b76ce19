add_subdirectory(echo)
add_subdirectory(c)
add_subdirectory(rpcgen)
