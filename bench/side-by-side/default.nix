# The graph of `final`, with steps that write one line. main.star has the same.
let
  busybox = ./busybox;
  step = arch: name: inputs: derivation {
    inherit arch inputs;
    name = "${name}-${arch}";
    system = builtins.currentSystem;
    builder = "${busybox}/bin/sh";
    args = [ "-euc" "echo $name > $out" ];
  };
  final = arch: let
    rocblas = step arch "rocblas" [ ];
    migraphx = step arch "migraphx" [ rocblas ];
    pytorch = step arch "pytorch" [ rocblas ];
  in step arch "final" [
    rocblas migraphx pytorch
    (step arch "ort" [ migraphx ])
    (step arch "torchvision" [ pytorch ])
    (step arch "torchaudio" [ pytorch ])
  ];
in map final (builtins.fromJSON (builtins.readFile ./arches.json))
