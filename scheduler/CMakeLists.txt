add_library(vmcg_scheduler STATIC anticipation.cpp)
