add_subdirectory(nfs3)
