"""The fused tensor-core screen: its kernels, and the code that drives them."""
