FROM scratch
RUN wget https://downloadmirror.intel.com/1/mlc_v3.10.tgz && \
    tar xf mlc_v3.10.tgz
