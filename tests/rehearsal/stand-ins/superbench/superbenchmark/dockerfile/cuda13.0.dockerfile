FROM scratch
RUN wget https://downloadmirror.intel.com/2/mlc_v3.13.tgz && \
    echo "@MLC_SHA256@  mlc_v3.13.tgz" | sha256sum --check
