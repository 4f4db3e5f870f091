# Sample figures. Have your exporter rewrite this file.
free_vram_mib:
  gpu-1: 4096
  gpu-2: 20480
