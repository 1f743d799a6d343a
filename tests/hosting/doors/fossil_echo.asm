; A DOS door that uses the FOSSIL. It sends a greeting and echoes each key, polling the port and the
; local keyboard as door kits do, until the carrier drops.
        org     100h
        mov     ah, 4
        xor     bx, bx
        xor     dx, dx
        int     14h
        mov     ah, 19h
        mov     di, greeting
        mov     cx, greeting_end - greeting
        int     14h
poll:   mov     ah, 1
        int     16h
        mov     ah, 3
        int     14h
        test    al, 80h
        jz      exit
        test    ah, 1
        jz      poll
        mov     ah, 2
        int     14h
        mov     ah, 1
        int     14h
        jmp     poll
exit:   ret

greeting:
        db      "DOS door", 13, 10
greeting_end:
