add_subdirectory(echo)
add_subdirectory(nfs3)
add_subdirectory(c)
add_subdirectory(rpcgen)
